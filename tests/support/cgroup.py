"""A cgroup of the test's own, on a pure v2 machine or a hybrid one."""

import errno
import os
import pwd
import re
import tempfile
from pathlib import Path

from .machine import mount_points
from .process import wait_until


def controller_parent(controller: str) -> Path | None:
    """Where a group with that controller can go. On v1 it stays under our present limits."""
    for mount in mount_points("cgroup2"):
        if controller in (mount / "cgroup.subtree_control").read_text().split():
            return mount
    own = re.search(rf"[:,]{controller}\b[\w,]*:/(.*)", Path("/proc/self/cgroup").read_text())
    mounts = mount_points("cgroup", controller)
    return mounts[0] / own[1] if own and mounts else None


def disk_of(path: Path) -> str | None:
    """MAJOR:MINOR of the whole disk that holds PATH, if one does."""
    number = path.stat().st_dev
    device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    disk = device.parent if (device / "partition").exists() else device
    return (disk / "dev").read_text().strip() if disk.exists() else None


def _make_group(parent: Path) -> Path:
    path = Path(tempfile.mkdtemp(prefix="perfgate-test-", dir=parent))
    path.chmod(0o755)
    return path


def _try_to_remove(group: Path) -> bool:
    try:
        for folder, _, _ in os.walk(group, topdown=False):
            os.rmdir(folder)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
    return not group.exists()


class Cgroup:
    """`path` is the v2 folder and `name` is relative to the v2 root. --cgroup takes either."""

    def __init__(self, memory_limit: int | None = None) -> None:
        self.path = _make_group(mount_points("cgroup2")[0])
        self.name = self.path.name
        self._folders = [self.path]
        if memory_limit is not None:
            folder = self.controller("memory")
            limit = "memory.max" if folder == self.path else "memory.limit_in_bytes"
            (folder / limit).write_text(str(memory_limit))

    def controller(self, name: str) -> Path:
        """The folder with that controller's files. Ask once, before any process joins."""
        parent = controller_parent(name)
        assert parent, f'no {name} controller: mark the test with needs("{name}-cgroup")'
        if parent == self.path.parent:
            return self.path
        self._folders.append(_make_group(parent))
        return self._folders[-1]

    def favour(self) -> Path:
        """Gives it a hundred times the usual weight for CPU time. Returns as controller() does."""
        folder = self.controller("cpu")
        if (weight := folder / "cpu.weight").exists():
            weight.write_text("10000")
        else:
            (folder / "cpu.shares").write_text("102400")
        return folder

    def limit_writes(self, path: Path, bytes_per_second: int) -> None:
        """To the disk that holds PATH. Call it before any process joins."""
        if controller_parent("io"):
            (self.controller("io") / "io.max").write_text(f"{disk_of(path)} wbps={bytes_per_second}")
        else:
            (self.controller("blkio") / "blkio.throttle.write_bps_device").write_text(
                f"{disk_of(path)} {bytes_per_second}")

    def __str__(self) -> str:
        return self.name

    def add(self, pid: int = 0) -> None:
        """Moves a process in; 0 is the caller."""
        for folder in self._folders:
            (folder / "cgroup.procs").write_text(str(pid))

    def command_prefix(self) -> list[str]:
        """Words that run the command after them in this group."""
        joins = "".join(f"echo 0 >{folder}/cgroup.procs && " for folder in self._folders)
        return ["sh", "-c", joins + 'exec "$@"', "sh"]

    def enter(self, user: str | None) -> None:
        """Moves the caller in, and then makes it USER."""
        self.add()
        if user:
            os.setuid(pwd.getpwnam(user).pw_uid)

    def remove(self) -> None:
        if self.path.exists():
            (self.path / "cgroup.kill").write_text("1")
        wait_until(lambda: all(_try_to_remove(folder) for folder in self._folders),
                   f"cgroup {self.name} to empty")
