"""A pattern covers the cgroups that it matches, present and future, and no others."""

import os
import shutil
from collections import Counter
from pathlib import Path

from support import TestCase, also_in_guests, needs, on_every_kernel
from support.daemon import Daemon, bpf_ids, bpftool

from .visitor import SHIFTED, VARIABLES, Visitor

CALLS = ("--during", "syscall:getppid")


@needs("cgroup2", "uprobes")
class CgroupPatterns(TestCase):
    def setUp(self):
        self.group = self.cgroup()

    def start_in(self, name, *argv):
        folder = self.group.path / name
        folder.mkdir(parents=True, exist_ok=True)
        return Visitor(self, *argv, preexec_fn=lambda: (folder / "cgroup.procs").write_text("0"))

    def counted(self, windows):
        return Counter(window["cgroup"].removeprefix(f"/{self.group}/") for window in windows)

    @also_in_guests
    @on_every_kernel
    def test_present_future_nested_and_remade(self):
        old = [self.start_in(name) for name in ("a\\x2db/web-1", "a\\x2db/web-2/in", "a\\x2db/db")]
        recording = self.record(*CALLS, "--cgroup", f"{self.group}/a\\x2d?/web-[0-9]*")
        for visitor in old:
            visitor.do("visit 1")
        for name in ("a\\x2db/web-3", "a\\x2db/web-3", "a\\x2dc/web-4/x/y", "a\\x2db/web-1/new",
                     "a\\x2db", "a\\x2db/web-x", "a\\x2db/x/web-5", "a\\x2d/b/web-6", "ax2db/web-7"):
            visitor = self.start_in(name)
            visitor.do("visit 1", "fork 1")
            visitor.process.finish()
            if name.endswith("3"):
                (self.group.path / name).rmdir()
        (self.group.path / "a\\x2db/web-2/cgroup.procs").write_text(str(old[2].pid))
        (self.group.path / "a\\x2db/db/cgroup.procs").write_text(str(old[0].pid))
        for visitor in old:
            visitor.do("visit 1")
        capture = recording.stop()
        self.assertEqual(self.counted(capture.kept()), {
            "a\\x2db/web-1": 1, "a\\x2db/web-2/in": 2, "a\\x2db/web-3": 4, "a\\x2dc/web-4/x/y": 2,
            "a\\x2db/web-1/new": 2, "a\\x2db/web-2": 1})

    def test_a_real_name_is_no_pattern(self):
        visitors = [self.start_in(name) for name in ("app[1]*", "app1", "app1x")]
        recording = self.record(*CALLS, "--cgroup", self.group.path / "app[1]*")
        for visitor in visitors:
            visitor.do("visit 1")
        self.assertEqual(self.counted(recording.stop().kept()), {"app[1]*": 1})

    def start_container(self, name, build):
        """In a mount namespace where /srv is a copy of BUILD."""
        files = self.folder("image")
        shutil.copy(build, files / "app")
        shutil.copy(build.with_name(f"lib{build.name}.so"), files)
        return self.start_in(name, Path(shutil.which("unshare")), "-m", "sh", "-c",
                             f"mount --bind {files} /srv && exec /srv/app")

    def visit_until_labelled(self, visitor, name, daemon, rule):
        def is_labelled():
            visitor.do("visit 1")
            return name in self.counted(window for window in daemon.kept(rule) if window["label"])

        daemon.process.wait_until(is_labelled, f"a window of {rule} in {name}")

    @needs("program:unshare", "program:bpftool")
    def test_every_kind_of_rule_in_containers_that_come_and_go(self):
        target = {"cgroup": f"{self.group}/app-*.scope", "budget": "none"}
        probing = {"function": {"during": "func:visit", "label": "library_round"},
                   "path": {"during": "func:/srv/app:visit", "label": "depth"},
                   "keyed": {"on": "uprobe:visit", "off": "uprobe:leave", "label": "(s32)arg1",
                             "key": "*(u32 *)(arg0 + 4),*(u32 *)arg0"}}
        rules = {"request": {"during": "request"}, **probing,
                 "call": {"during": 'syscall:getppid if comm ~ "ap?"'}}
        daemon = Daemon(self, {name: target | keys for name, keys in rules.items()}).start()
        self.assertEqual({daemon.state(name) for name in rules}, {"running"})
        outsider = self.start_container("other.scope", VARIABLES)
        names = "app-1.scope", "app-2.scope"
        for name, build in zip(names, (VARIABLES, SHIFTED)):
            visitor = self.start_container(name, build)
            visitor.request()
            for rule in probing:
                self.visit_until_labelled(visitor, name, daemon, rule)
            for each in visitor, outsider:
                each.do("visit 2")
            outsider.request()
            visitor.process.finish()
            (self.group.path / name).rmdir()
        for number in range(2000):
            inner = self.group.path / f"app-{number}.scope/inner"
            inner.mkdir(parents=True)
            os.rmdir(inner)
            os.rmdir(inner.parent)
        (self.group.path / "app-last.scope").mkdir()
        tables = [found["id"] for found in bpftool(self, "-j", "map", "show", "name", "pg_cgroups")
                  if found["id"] in bpf_ids(daemon.process.pid)["map"]]
        self.assertEqual([len(bpftool(self, "-j", "map", "dump", "id", table)) for table in tables],
                         [1] * len(rules))
        daemon.stop()
        once_each = dict.fromkeys(names, 1)
        self.assertEqual(self.counted(daemon.kept("request")), once_each)
        self.assertCountEqual(self.counted(daemon.kept("call")), names)
        for rule, second_round in ("function", "402"), ("path", "-2"), ("keyed", "-2"):
            self.assertEqual(self.counted(window for window in daemon.kept(rule)
                                          if window["label"] == second_round), once_each, rule)
