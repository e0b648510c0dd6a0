"""What this machine can do, found by looking rather than from a version number."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from .cgroup import controller_parent, disk_of
from .machine import BUILD, mount_points, runtime_path

PMUS = Path("/sys/bus/event_source/devices")

FEATURES: dict[str, Callable[[], bool]] = {
    "root": lambda: os.geteuid() == 0,
    "btf": Path("/sys/kernel/btf/vmlinux").exists,
    "kprobes": (PMUS / "kprobe").exists,
    "uprobes": (PMUS / "uprobe").exists,
    "uprobe-multi": lambda: b"BPF_TRACE_UPROBE_MULTI" in Path("/sys/kernel/btf/vmlinux").read_bytes(),
    "pmu": lambda: any(PMUS.glob("*/events/cpu[-_]cycles")),
    "no-pmu": lambda: not has("pmu"),
    "x86": lambda: os.uname().machine == "x86_64",
    "arm64": lambda: os.uname().machine == "aarch64",
    "avx2": lambda: "avx2" in Path("/proc/cpuinfo").read_text().split(),
    "two-cpus": lambda: len(os.sched_getaffinity(0)) >= 2,
    "cgroup2": lambda: bool(mount_points("cgroup2")),
    "cpu-cgroup": lambda: controller_parent("cpu") is not None,
    "io-cgroup": lambda: bool(controller_parent("io") or controller_parent("blkio"))
    and disk_of(Path("/var/tmp")) is not None,
    "memory-cgroup": lambda: controller_parent("memory") is not None,
}


def has(feature: str) -> bool:
    """FEATURE is a key of FEATURES, "program:NAME", "runtime:NAME", "tp:CATEGORY:NAME", or
    "built:PATH" for a file in the build's tests/."""
    kind, _, name = feature.partition(":")
    if kind == "program":
        return shutil.which(name) is not None
    if kind == "runtime":
        return (runtime_path(name) / "bin").is_dir()
    if kind == "built":
        return (BUILD / "tests" / name).exists()
    if kind == "tp":
        return Path("/sys/kernel/tracing/events", *name.split(":")).is_dir()
    return FEATURES[feature]()
