"""One program's processes, of which only some could be crashed by a return probe."""

from support import TestCase, also_in_guests, workload_path

from .scripted import SCRIPT


class MixedRuntimes(TestCase):
    def start_host(self):
        self.host = self.workload("plugin_host", workload_path("libcatching.so"))

    def load_plugin(self):
        self.host.go()
        self.host.wait_for_log("ready", 2)

    def check_throw(self, recording):
        self.host.finish()
        self.assertEqual(self.host.log("done")[0]["child_status"], 0)
        self.assertEqual([window["end"] for window in recording.stop().kept()], ["exit", "close"])

    @also_in_guests
    def test_a_child_that_had_loaded_a_runtime_survives_its_parents_probes(self):
        self.start_host()
        self.load_plugin()
        self.check_throw(self.record("-p", self.host.pid, "--during", "func:dispatch"))

    def test_a_child_that_loads_a_runtime_later_survives_them_too(self):
        self.start_host()
        recording = self.record("-p", self.host.pid, "--during", "func:dispatch")
        self.load_plugin()
        recording.wait_for_output("has loaded a runtime")
        self.check_throw(recording)

    def test_another_program_in_the_target_leaves_the_return_probe_alone(self):
        recording = self.record("--during", f"func:{SCRIPT}:span", "--", "sh", "-c",
                                f"{workload_path('throwing')} && {SCRIPT} go 'span {{ sleep:1 }}'")
        recording.send("")
        recording.wait_for_log("ready", 2)
        recording.finish()
        self.assertNotIn("has loaded a runtime", recording.stderr)
