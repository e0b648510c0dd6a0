"""Everything that a test starts or makes, undone in reverse order when it ends."""

import contextlib
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, TypeVar

from .cgroup import Cgroup
from .machine import PERFGATE, enter_private_mounts, workload_path
from .process import Process, Workload
from .recording import Recording
from .servers import Postgres, Redis

P = TypeVar("P", bound=Process)


def _popen_options(options: dict[str, Any]) -> dict[str, Any]:
    """Turns cgroup=GROUP into Popen's terms. The child must join before it gives up root."""
    cgroup: Cgroup | None = options.pop("cgroup", None)
    if cgroup is None:
        return options
    user: str | None = options.pop("user", None)
    return {**options, "preexec_fn": functools.partial(cgroup.enter, user)}


class Fixtures:
    """TestCase has all of this. To share fixtures in a class: cls.enterClassContext(Fixtures()).

    Arguments may be paths and numbers. Whatever starts a process runs it in the scratch folder,
    and also takes cgroup=, env= and Popen's options.
    """

    @functools.cached_property
    def cleanups(self) -> contextlib.ExitStack:
        return contextlib.ExitStack()

    @functools.cached_property
    def processes(self) -> list[Process]:
        return []

    def __enter__(self) -> "Fixtures":
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanups.close()

    @functools.cached_property
    def scratch(self) -> Path:
        """An empty folder on a disk, which other users may read."""
        path = Path(tempfile.mkdtemp(prefix="perfgate-test-", dir="/var/tmp"))
        path.chmod(0o755)
        self.cleanups.callback(shutil.rmtree, path)
        return path

    def folder(self, name: str) -> Path:
        """A new folder in the scratch folder."""
        path = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.scratch))
        path.chmod(0o755)
        return path

    def _own(self, process: P) -> P:
        self.processes.append(process)
        self.cleanups.callback(process.check_sanitizers)
        self.cleanups.callback(process.kill)
        return process

    def start(self, *argv: object, **options: Any) -> Process:
        return self._own(Process(argv, self.scratch, **_popen_options(options)))

    def execute(self, *argv: object, status: int | None = 0, **options: Any) -> Process:
        """Runs a program to its end, and checks its status unless STATUS is None."""
        process = self.start(*argv, **{"stdin": subprocess.DEVNULL, **options})
        process.close_stdin()
        process.wait(status)
        return process

    def perfgate(self, *arguments: object, status: int | None = 0, **options: Any) -> Process:
        return self.execute(PERFGATE, *arguments, status=status, **options)

    def workload(self, name: str | Path, *arguments: object, **options: Any) -> Workload:
        """Starts a workload, or a program at a Path, and waits until it logs "ready"."""
        argv = [name if isinstance(name, Path) else workload_path(name), *arguments]
        workload = self._own(Workload(argv, self.scratch, **_popen_options(options)))
        workload.wait_for_log("ready")
        return workload

    def record(self, *arguments: object, output: Path | None = None, **options: Any) -> Recording:
        """Starts `perfgate record`, after the words in prefix=, and waits until it is armed."""
        output = output or self.scratch / f"capture-{len(self.processes)}.db"
        recording = self._own(Recording(arguments, output, self.scratch,
                                        **_popen_options(options)))
        recording.wait_until_armed()
        return recording

    def cgroup(self, memory_limit: int | None = None) -> Cgroup:
        cgroup = Cgroup(memory_limit)
        self.cleanups.callback(cgroup.remove)
        return cgroup

    def mount(self, kind: str, options: str = "defaults") -> Path:
        """A new file system that only the tests can see."""
        enter_private_mounts()
        path = self.folder(kind)
        subprocess.run(["mount", "-t", kind, "-o", options, kind, path], check=True)
        self.cleanups.callback(lambda: subprocess.run(["umount", "-l", path], check=True))
        return path

    def bpffs(self) -> Path:
        return self.mount("bpf")

    def redis(self, **options: Any) -> Redis:
        return Redis(self, **options)

    def postgres(self, **options: Any) -> Postgres:
        return Postgres(self, **options)
