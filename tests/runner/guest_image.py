"""What a guest boots: one of Debian's kernels, and an initramfs of this machine's programs."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from support import BUILD, PERFGATE, ROOT

# Each package depends on the latest build of its kernel.
KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
PYTHON_LIBRARY = Path("/usr/lib/python3.11")
UNUSED_PYTHON = re.compile(r"config-3|test$|idlelib|lib2to3|pydoc_data|distutils|ensurepip|tkinter")
TOOLS = ["/bin/busybox", "/usr/sbin/bpftool", "/usr/bin/perf", "/usr/bin/setpriv",
         "/usr/bin/prlimit", "/usr/bin/setarch", "/usr/bin/nm", "/usr/bin/sqlite3", "/usr/bin/ginsh"]


def kernel(version: str) -> Path:
    """Downloads and unpacks the kernel on first use. Nothing is installed."""
    image = BUILD / "guest" / f"vmlinuz-{version}"
    if image.exists():
        return image
    image.parent.mkdir(parents=True, exist_ok=True)
    depends = subprocess.run(["apt-cache", "depends", KERNELS[version]], text=True,
                             capture_output=True, check=False).stdout
    package = re.search(r": (linux-image-\d\S+)", depends)
    if not package:
        raise OSError(f"apt knows no {KERNELS[version]}: run apt-get update, and check that "
                      "bookworm-security is among its sources")
    with tempfile.TemporaryDirectory(dir=image.parent) as folder:
        subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package[1]],
                       cwd=folder, check=True)
        subprocess.run("dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards '*boot/vmlinuz-*'",
                       shell=True, cwd=folder, check=True)
        next(Path(folder).rglob("vmlinuz-*")).rename(image)
    return image


def _files_under(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]


def _libraries(files: Sequence[Path]) -> list[Path]:
    programs = [file for file in files if file.stat().st_mode & 0o100 or file.suffix == ".so"]
    listing = subprocess.run(["ldd", *programs], text=True, capture_output=True, check=False).stdout
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]


def _python() -> list[Path]:
    parts = [part for part in PYTHON_LIBRARY.iterdir() if not UNUSED_PYTHON.match(part.name)]
    return [Path("/usr/bin/python3"), *parts]


def _archive(paths: Iterable[Path], base: Path, output: Path) -> None:
    """Appends to OUTPUT. The kernel unpacks one archive after another."""
    names = {part for path in paths for part in (path.relative_to(base),
                                                 *path.relative_to(base).parents)}
    with output.open("ab") as stream:
        subprocess.run(["cpio", "--quiet", "-o0L", "-H", "newc", "-R", "0:0"], cwd=base, check=True,
                       input=b"\0".join(map(bytes, sorted(names))), stdout=stream)


def write_initramfs(folder: Path, job: str, extras: Sequence[Path] = ()) -> Path:
    """Every file has the path that it has here. JOB is the shell script to run."""
    project = [PERFGATE, *BUILD.glob("*.so*"), BUILD / "tests" / "workloads", BUILD / "examples",
               ROOT / "tests", ROOT / "examples"]
    files = _files_under([*map(Path, TOOLS), *_python(), *project, *extras])
    initramfs = folder / "initramfs"
    _archive(files + _libraries(files), Path("/"), initramfs)
    shutil.copy(ROOT / "tests" / "guest" / "init", folder)
    (folder / "job").write_text(job)
    _archive([folder / "init", folder / "job"], folder, initramfs)
    return initramfs
