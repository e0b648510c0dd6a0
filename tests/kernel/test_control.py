"""Named rules: their pins, and steering them with status, ctl and bpftool."""

import json
import re
import signal
from pathlib import Path

from support import IN_GUEST, MS, PERFGATE, TestCase, also_in_guests, needs, wait_until
from support.daemon import Service, bpf_ids, bpftool

PACERS = ("ioctl", "timer", "always")


class Named(TestCase):
    def setUp(self):
        self.service = Service(self)
        self.mount_point = self.bpffs()
        self.pins = self.mount_point / "perfgate" / "job"
        self.naming = ("--name", "job", "--bpffs", self.mount_point, "-p", self.service.pid)

    def ctl(self, action, status=0):
        return self.perfgate("ctl", "job", action, "--bpffs", self.mount_point, status=status)

    def status(self, *words, status=0):
        return self.perfgate("status", "--bpffs", self.mount_point, *words, status=status)

    def shown(self):
        [rule] = json.loads(self.status("job", "--json").stdout)["rules"]
        return rule

    def dump(self, pin):
        return [entry["value"] for entry in bpftool(self, "map", "dump", "pinned", self.pins / pin)]


class Steering(Named):
    @also_in_guests
    def test_a_manual_rule_samples_only_between_open_and_close(self):
        recording = self.record(*self.naming, "--manual", "-F", 250)  # an emulated CPU can keep up
        self.service.do("idle", 50)
        self.ctl("open")
        self.assertEqual(self.shown()["mode"], "open")
        self.service.do("serve", 1, 400000, 0)
        self.ctl("close")
        self.service.do("idle", 50)
        capture = recording.stop()
        self.assertEqual([window["end"] for window in capture.kept()], ["close"])
        self.assertGreater(capture.folded().weight("work"), (100 if IN_GUEST else 280) * MS)
        self.assertEqual(capture.folded().weight("outside"), 0)
        self.assertEqual(list(self.mount_point.glob("perfgate*")), [])

    @needs("uprobes")
    def test_close_and_pause_overrule_the_triggers_until_undone(self):
        recording = self.record(*self.naming, "--on", "usdt:service:begin", "--off",
                                "usdt:service:end", "--label", "arg0")

        def rings():
            return Path(f"/proc/{recording.pid}/maps").read_text().count("[perf_event]")

        self.service.do("serve", 2, 1000, 0)
        self.ctl("close")
        self.service.do("serve", 2, 1000, 0)
        self.ctl("auto")
        self.service.do("serve", 2, 1000, 0)
        mapped = self.shown()["mapped_bytes"]
        self.assertGreater(min(mapped, rings(), self.service.semaphore()), 0)

        self.ctl("pause")
        self.assertEqual((self.shown()["state"], self.shown()["mapped_bytes"]), ("paused", 0))
        self.assertEqual(rings(), 0)
        wait_until(lambda: not self.service.semaphore(), "the probes to be detached")
        self.service.do("serve", 2, 1000, 0)
        self.ctl("resume")
        self.assertEqual((self.shown()["state"], self.shown()["mapped_bytes"]), ("running", mapped))
        self.service.do("serve", 2, 20000, 0)
        wait_until(lambda: self.shown()["counters"]["windows_kept"] == 6, "the counters")
        self.assertRegex(self.status().stdout, r"job +running +auto +\w+ +[\d.]+ [KM]iB +6 +6 ")
        capture = recording.stop()
        self.assertEqual([int(window["label"]) for window in capture.kept()], [1, 2, 5, 6, 9, 10])
        self.assertGreater(capture.folded("--window", 6).weight("work"), 0)


@needs("uprobes", "program:bpftool")
class Bpftool(Named):
    def test_programs_and_maps_read_by_name(self):
        recording = self.record(*self.naming, "--during", "func:request")
        # The trial programs of start-up may go at any moment.
        held = bpf_ids(recording.pid)["prog"]
        listed = json.loads(self.execute("bpftool", "-j", "prog", "show", status=None).stdout)
        prefixes = {program["name"][:3] for program in listed if program.get("id") in held}
        self.assertEqual(prefixes, {"pg_"})
        for pin in "enabler", "windows", "stats", "events":
            shown = bpftool(self, "-j", "map", "show", "pinned", self.pins / pin)
            self.assertRegex(shown["name"], "^pg_")
        self.assertEqual(shown["type"], "perf_event_array")
        self.assertEqual(self.dump("enabler")[0], {"mode": "PG_AUTO", "paused": 0})

        self.service.do("serve", 3, 100, 0)
        self.service.begin("serve", 1, 30_000_000, 0)
        wait_until(lambda: self.dump("stats")[0]["windows_kept"] == 3, "the counters")
        self.assertEqual(self.dump("stats")[0]["owner_pid"], recording.pid)
        dumped = self.execute("bpftool", "map", "dump", "pinned", self.pins / "windows").stdout
        self.assertRegex(re.sub(r"\s", "", dumped),
                         f'"open":1,"pid":{self.service.pid},.*?"comm":"service"')

    def write_mode(self, mode):
        self.execute("bpftool", "map", "update", "pinned", self.pins / "enabler",
                     "key", 0, 0, 0, 0, "value", mode, 0, 0, 0, 0, 0, 0, 0)
        name = ["PG_AUTO", "PG_OPEN", "PG_CLOSED"][mode]
        wait_until(lambda: self.dump("stats")[0]["obeyed"]["mode"] == name, name)

    def test_a_map_update_opens_and_closes_the_gate_under_every_pacer(self):
        for pacer in PACERS:
            with self.subTest(pacer):
                recording = self.record(*self.naming, "--during", "func:request", "--pacer", pacer)
                self.write_mode(1)
                self.service.do("idle", 100)
                self.write_mode(2)
                self.service.do("serve", 1, 50000, 0)
                profile = recording.stop().folded()
                self.assertNear(profile.weight("outside"), 100 * MS, percent=30, detail=profile)
                self.assertEqual(profile.weight("work"), 0)


class Owners(Named):
    def test_a_second_owner_is_refused_even_in_another_pid_namespace(self):
        first = self.record(*self.naming, "--manual")
        second = ("record", "--manual", *self.naming[:4], "--", "true")
        for prefix in (), ("unshare", "--pid", "--fork", "--mount-proc"):
            refused = self.execute(*prefix, PERFGATE, *second, status=125)
            self.assertIn(f"'job' is in use by a running perfgate (pid {first.pid})", refused.stderr)
        self.ctl("open")
        self.assertEqual(len(first.stop().kept()), 1)

    def test_one_of_several_racing_owners_wins(self):
        racers = [self.start(PERFGATE, "record", "-o", f"{n}.db", *self.naming, "--manual")
                  for n in range(4)]
        wait_until(lambda: sum(racer.running for racer in racers) <= 1, "the losers to end")
        [winner] = [racer for racer in racers if racer.running]
        winner.wait_for_output("perfgate: recording")
        self.assertEqual(self.shown()["pid"], winner.pid)

    def test_stale_pins_are_shown_and_never_block_a_restart(self):
        recording = self.record(*self.naming, "--manual")
        self.ctl("open")
        recording.signal(signal.SIGKILL)
        recording.wait(-signal.SIGKILL)
        self.assertEqual((self.shown()["state"], self.shown()["mapped_bytes"]), ("stale", 0))
        self.assertIn("its perfgate died", self.status().stdout)
        self.assertIn("is stale", self.ctl("close", status=1).stderr)
        self.record(*self.naming, "--manual")
        self.assertEqual((self.shown()["state"], self.shown()["mode"]), ("running", "auto"))

    def test_mistakes_get_a_remedy(self):
        self.assertIn("No rule is pinned", self.status().stdout)
        self.assertEqual(json.loads(self.status("--json").stdout), {"version": 1, "rules": []})
        self.record(*self.naming, "--manual")
        self.assertIn("did you mean 'job'", self.status("jbo", status=1).stderr)
        self.assertIn("did you mean 'pause'", self.ctl("paus", status=2).stderr)
        for folder in self.scratch, self.scratch / "none":
            for words, status in (["status"], 1), (["record", "--manual", "--name", "x", "-p",
                                                    self.service.pid], 125):
                refused = self.perfgate(*words, "--bpffs", folder, status=status)
                self.assertIn(f"mount -t bpf bpf {folder}", refused.stderr)
