"""What end-to-end tests share. docs/development.md shows a whole test."""

from .case import (TestCase, also_in_guests, in_guests, lengthy, needs, on_every_kernel,
                   only_in_guests, time_limit)
from .cgroup import Cgroup
from .features import has
from .fixtures import Fixtures
from .machine import BUILD, IN_GUEST, MS, PERFGATE, ROOT, SANITIZED, SECOND, US, workload_path
from .process import Process, Workload, wait_until
from .recording import Capture, Profile, Recording
from .servers import Postgres, Redis

__all__ = [
    "BUILD", "IN_GUEST", "MS", "PERFGATE", "ROOT", "SANITIZED", "SECOND", "US",
    "Capture", "Cgroup", "Fixtures", "Postgres", "Process", "Profile", "Recording", "Redis",
    "TestCase", "Workload",
    "also_in_guests", "has", "in_guests", "lengthy", "needs",
    "on_every_kernel", "only_in_guests", "time_limit",
    "wait_until", "workload_path",
]
