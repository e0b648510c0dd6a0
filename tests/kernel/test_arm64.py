"""What only arm64 has: BTI, signed return addresses, a link register and longer PLT entries."""

from support import MS, in_guests, lengthy, needs, only_in_guests, workload_path

from .served import Client, Server
from .stacks import StackCase, cut_share


@only_in_guests
@lengthy
@needs("arm64", "uprobes")
class Guarded(StackCase):
    def profile(self, milliseconds, *options):
        workload = self.workload("guarded", milliseconds)
        return self.finish(workload, self.record("-p", workload.pid, *options))

    def test_no_emulated_return_carries_a_calls_mark_into_guarded_code(self):
        windows = self.profile(0, "--during", "func:soon_returns").kept()
        self.assertEqual([window["end"] for window in windows], ["close"] * 10)
        refusal = self.perfgate("record", "--during", "func:only_returns", "--",
                                workload_path("guarded"), status=125)
        self.assertRegex(refusal.stderr, r"no\s+safe\s+place")

    def test_stacks_are_whole_and_named_in_either_mode(self):
        for mode in "auto", "fp":
            with self.subTest(mode):
                capture = self.profile(1000, "--during", "func:request", "-F", 200, "--stacks", mode)
                profile = capture.folded().sampled()
                self.assertLess(cut_share(capture), 5)
                for leaf, caller in (("leaf", "calls_leaf"), ("only_returns", "calls_library"),
                                     ("only_returns@plt", "calls_library")):
                    self.assertTrue(profile.weight(leaf), f"{leaf} in\n{profile}")
                    self.assertEqual(profile.under(leaf).share("main", "request", caller), 100,
                                     profile)
                self.assertLess(profile.share("el0t_64_irq"), 50, profile)


@in_guests("arm64")
@needs("arm64", "uprobes")
class MainJob(StackCase):
    """Nothing here depends on how fast the emulator is."""

    def test_a_call_is_a_window_with_stacks_through_signed_returns(self):
        workload = self.workload("guarded", 1000)
        capture = self.finish(workload, self.record("-p", workload.pid, "--during", "func:request",
                                                    "-F", 200, "--pacer", "always"))
        self.assertEqual([window["end"] for window in capture.kept()], ["close"])
        self.assertMostlyUnder(capture, "_start", "main", "request", "calls_leaf", "leaf", share=0)

    def test_a_request_is_a_window_with_its_cause(self):
        server = Server(self)
        listener = server.listen()
        recording = self.record("-p", server.pid, "--during", "request", "-F", 100)
        client = Client(listener)
        self.addCleanup(client.close)
        client.fetch("invoice?sleep=1000")
        server.served("invoice")
        report = recording.stop().json()
        self.assertEqual([(window["label"], window["status"]) for window in report["kept"]],
                         [("GET /invoice", 200)])
        self.assertGreater(report["kept"][0]["duration_ns"], 1000 * MS)
        self.assertTrue([cause for cause in report["causes"]
                         if cause["reason"] == "sleep" and "serve" in cause["stack"]], report["causes"])
