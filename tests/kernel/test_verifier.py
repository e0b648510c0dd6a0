"""Each compiler makes other BPF code, and the verifier visits only what a rule uses."""

from support import BUILD, TestCase, also_in_guests, lengthy, needs, time_limit, workload_path

CALLS = ("--during", "func:request")
EXTRAS = ("--slower-than", "auto", "--before", "10ms", "--limit", "100/1s")
PAIR = ("--on", "uprobe:request", "--off", "uretprobe:request")
SYSCALLS = ("--on", "tp:syscalls:sys_exit_openat", "--off", "tp:syscalls:sys_enter_close")
RULES = [
    (),
    ("--during", "request", "--count", "page-faults", "--pacer", "ioctl", *EXTRAS),
    ("--during", 'func:request if arg0 != 7 && comm != "x"', "--label", "str(arg0)", *EXTRAS),
    ("--during", 'func:request if comm ~ "sh*" && *(u16 *)(*(arg0 + 8) + 2) > 3', "--label", "*arg0"),
    (*CALLS, "--pacer", "always", "--scope", "process", "--count", "page-faults"),
    (*PAIR, "--nest", "--scope", "cpu", "--stacks", "fp", "-e", "page-faults", "--data"),
    (*PAIR, "--key", "str(arg0),str(retval)", "--label", "arg0", *EXTRAS),
    (*SYSCALLS, "--key", "retval,fd"),
    ("--during", "syscall:write if count > 1", "--label", "count"),
    ("--on", "tp:task:task_rename", "--for", "1ms"),
    ("--bpf", workload_path("steered-thread.bpf.o")),
]


@lengthy
@also_in_guests
@needs("uprobes", "cgroup2")
class Verifier(TestCase):
    @time_limit(240)
    def test_it_accepts_each_kind_of_rule(self):
        group = self.cgroup()
        workload = self.workload("shares", 1, cgroup=group)
        for rule in RULES:
            with self.subTest(rule):
                self.record("-p", workload.pid, *rule).stop()
        for path in group.path, f"{group.path}*":
            self.record("--cgroup", path, *EXTRAS).stop()

    @needs("kprobes")
    @time_limit(120)
    def test_it_accepts_kernel_functions(self):
        workload = self.workload("shares", 1)
        for rule in (("--during", "kernel:vfs_write if arg2 > 1", "--label", "arg2"),
                     ("--on", "kprobe:vfs_write", "--off", "kprobe:vfs_read", "--key", "arg0")):
            with self.subTest(rule):
                self.record("-p", workload.pid, *rule).stop()

    def test_it_accepts_calls_by_goroutine(self):
        program = BUILD / "tests" / "go" / "debian" / "stacks"
        if not program.exists():
            self.skipTest("needs the Go workloads")
        self.record("-p", self.workload(program).pid, "--during", "func:main.main", *EXTRAS).stop()
