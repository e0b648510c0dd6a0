"""--key: windows that pair up by a value, whichever threads open and close them."""

from support import MS, TestCase, also_in_guests, needs, on_every_kernel, only_in_guests

from .stacks import query

PAIR = ("--on", "uprobe:begin", "--off", "uprobe:finish")
BY_NUMBER = (*PAIR, "--key", "arg0, arg1", "--label", "arg0")


@needs("uprobes")
class Keys(TestCase):
    def run_jobs(self, steps, *rule):
        self.jobs = self.workload("jobs", *steps.split())
        recording = self.record("-p", self.jobs.pid, "--budget", "none", *rule)
        self.jobs.finish()
        return recording.finish()

    def assert_is_job(self, window, job):
        begin, finish = ([entry for entry in self.jobs.log(event)
                          if (entry["job"], entry["pid"]) == (job, window["pid"])][-1]
                         for event in ("begin", "finish"))
        self.assertEqual((window["label"], window["end"], window["tid"]),
                         (str(job), "close", finish["tid"]))
        self.assertGreaterEqual(window["duration_ns"], finish["before_ns"] - begin["after_ns"])
        self.assertLessEqual(window["duration_ns"], finish["after_ns"] - begin["before_ns"])

    @also_in_guests
    @on_every_kernel
    def test_many_open_on_one_thread_and_close_on_another(self):
        capture = self.run_jobs("begin:1 begin:2 begin:3 finish:2 give:3:5 begin:4 give:4:60 "
                                "finish:1", *BY_NUMBER)
        kept = capture.kept()
        self.assertEqual(len(kept), 4)
        for job, window in enumerate(kept, 1):
            self.assert_is_job(window, job)
        self.assertNotEqual(kept[3]["tid"], self.jobs.pid)
        self.assertGreater(capture.folded("--window", kept[3]["id"]).weight("do_job"), 30 * MS)

    def test_text_is_a_key_by_all_of_its_bytes(self):
        capture = self.run_jobs("begin:1 begin:2 give:2:1 finish:1", *PAIR,
                                "--key", "str(arg1),str(arg0)", "--label", "arg0")
        for job, window in zip((1, 2), capture.kept(), strict=True):
            self.assert_is_job(window, job)

    def test_each_process_has_its_own_keys_which_end_with_it(self):
        capture = self.run_jobs("begin:1 begin:2 fork finish:2 begin:1 finish:1 begin:3 exit "
                                "finish:3 finish:1 finish:2", *BY_NUMBER)
        kept = capture.kept()
        self.assertEqual([(window["label"], window["pid"] == self.jobs.pid, window["end"])
                          for window in kept],
                         [("1", True, "close"), ("2", True, "close"), ("1", False, "close"),
                          ("3", False, "exit")])
        self.assert_is_job(kept[0], 1)
        self.assertEqual(capture.json()["stray_closes"], 2)
        self.assertEqual(set(query(capture, "SELECT gave_up, status FROM windows")), {(None, None)})

    def test_keys_that_never_close_time_out_and_leave_room(self):
        count = 17000
        jobs = self.workload("jobs", f"flood:{count}", "wait", "begin:1", "finish:1")
        recording = self.record("-p", jobs.pid, "--on", "uprobe:begin", "--off",
                                "uprobe:finish if arg1 == 1", "--key", "arg0,arg1", "--label",
                                "arg0", "--timeout", "1s", "--limit", "1/100ms", "--budget", "none")
        jobs.go()
        jobs.wait_for_log("ready", 2)
        recording.wait_until(lambda: recording.capture.json()["windows"]["seen"] == count,
                             "all to time out")
        jobs.finish()
        report = recording.finish().json()
        self.assertEqual(report["windows"]["seen"], count + 1)
        self.assertLessEqual(report["windows"]["lost"], count - 16384)
        self.assertEqual(report["kept"][0]["end"], "timeout")
        self.assertEqual(report["stray_closes"], 0)

    def test_a_key_that_cannot_match_is_refused(self):
        jobs = self.workload("jobs")
        refusal = self.perfgate("record", "-p", jobs.pid, *PAIR, "--key", "arg0,str(arg0)",
                                status=None)
        self.assertIn("text at one probe and a number at another", refusal.stderr)

    @only_in_guests
    def test_the_kernels_own_keys_are_closed_by_any_task(self):
        capture = self.run_jobs("many:20:2000", "--on", "tp:sched:sched_switch if prev_state == 1",
                                "--off", "tp:sched:sched_waking", "--key", "prev_pid,pid",
                                "--slower-than", "1ms")
        sleeps = [window for window in capture.kept() if window["end"] == "close"]
        self.assertGreaterEqual(len(sleeps), 10)
        self.assertEqual({window["pid"] for window in sleeps}, {self.jobs.pid})
