"""What a guest boots: one of Debian's kernels, and an initramfs of this machine's programs."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, ROOT

PYTHON_LIBRARY = Path("/usr/lib/python3.11")
UNUSED_PYTHON = re.compile(r"config-3|test$|idlelib|lib2to3|pydoc_data|distutils|ensurepip|tkinter")
TOOLS = ["/bin/busybox", "/usr/sbin/bpftool", "/usr/bin/perf", "/usr/bin/setpriv",
         "/usr/bin/prlimit", "/usr/bin/setarch", "/usr/bin/nm", "/usr/bin/sqlite3", "/usr/bin/ginsh",
         "/usr/bin/python3", "/usr/bin/strip"]


@dataclass(frozen=True)
class Architecture:
    build: Path
    root: Path  # of its Debian packages
    qemu: Sequence[str]
    ports: Sequence[str]  # the serial ones: the console, the output and the status
    serial_device: str = "isa-serial"

    def holding(self, path: Path) -> Path:
        """The file that a guest is to have at PATH."""
        own = self.root / path.relative_to("/")
        return own if own.exists() else path


X86 = Architecture(BUILD, Path("/"), ["qemu-system-x86_64", "-cpu", "max"], ["ttyS0", "ttyS1", "ttyS2"])
# QEMU's own algorithm for signing pointers is far quicker than the architecture's.
ARM64 = Architecture(BUILD / "arm64", BUILD / "arm64" / "root",
                     ["qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on"],
                     ["ttyAMA0", "ttyS0", "ttyS1"], "pci-serial")


@dataclass(frozen=True)
class Kernel:
    package: str  # which depends on the latest build of it
    architecture: Architecture = X86


KERNELS = {
    "6.1": Kernel("linux-image-cloud-amd64"),
    "6.12": Kernel("linux-image-6.12-cloud-amd64"),
    "arm64": Kernel("linux-image-6.12-cloud-arm64", ARM64),
    "arm64-6.1": Kernel("linux-image-cloud-arm64", ARM64),
    "rt-6.1": Kernel("linux-image-rt-amd64"),
    "rt-6.12": Kernel("linux-image-6.12-rt-amd64"),
    "desktop": Kernel("linux-image-6.12-amd64"),  # the cloud kernels cannot suspend
}


@dataclass(frozen=True)
class Machine:
    kernel: str  # a key of KERNELS
    cpus: int = 2
    options: str = ""  # the kernel's
    accelerator: str = "tcg"
    extras: Sequence[Path] = ()


ARM64_RUNTIMES = [ARM64.build / "tests" / "java", *map(Path, (
    "/usr/bin/node", "/usr/share/nodejs", "/usr/lib/jvm/java-17-openjdk-arm64"))]

GUESTS = {
    **{name: Machine(name) for name in KERNELS},
    "arm64-runtimes": Machine("arm64", extras=ARM64_RUNTIMES),
    "lockdown": Machine("6.12", options="lockdown=integrity"),
    # With a thread each, its CPUs would spin while they wait for those that this machine holds back.
    "32-cpus": Machine("6.12", cpus=32, accelerator="tcg,thread=single"),
}


def kernel_image(name: str) -> Path:
    """Downloads and unpacks the kernel on first use. Nothing is installed."""
    image = BUILD / "guest" / f"vmlinuz-{name}"
    if image.exists():
        return image
    image.parent.mkdir(parents=True, exist_ok=True)
    kernel = KERNELS[name]
    env = dict(os.environ)
    if kernel.architecture is not X86:
        env["APT_CONFIG"] = f"{kernel.architecture.root.resolve()}.apt/apt.conf"
    depends = subprocess.run(["apt-cache", "depends", kernel.package], text=True, env=env,
                             capture_output=True, check=False).stdout
    package = re.search(r": (linux-image-\d\S+)", depends)
    if not package:
        raise OSError(f"apt knows no {kernel.package}: run apt-get update, and check that "
                      "bookworm-security is among its sources")
    with tempfile.TemporaryDirectory(dir=image.parent) as folder:
        subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package[1]],
                       cwd=folder, env=env, check=True)
        subprocess.run("dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards '*boot/vmlinuz-*'",
                       shell=True, cwd=folder, check=True)
        next(Path(folder).rglob("vmlinuz-*")).rename(image)
    return image


def _files_under(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]


def _programs(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.stat().st_mode & 0o100 or file.suffix == ".so"]


def _libraries(files: Sequence[Path]) -> list[Path]:
    listing = subprocess.run(["ldd", *_programs(files)], text=True, capture_output=True,
                             check=False).stdout
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", listing)]


def _foreign_libraries(files: Sequence[Path], root: Path) -> list[Path]:
    """ldd cannot run another machine's programs."""
    known = {path.name: path for path in root.glob("usr/lib/*-linux-gnu/*.so*")}
    found = list(root.glob("usr/lib/ld-linux-*"))
    wanting = _programs(files)
    while wanting:
        listing = subprocess.run(["readelf", "-d", *wanting], text=True, capture_output=True,
                                 check=False).stdout
        wanting = [known.pop(name) for name in set(re.findall(r"library: \[(.*)\]", listing))
                   if name in known]
        found += wanting
    return found


def _python() -> list[Path]:
    return [part for part in PYTHON_LIBRARY.iterdir() if not UNUSED_PYTHON.match(part.name)]


def _archive(paths: Iterable[Path], base: Path, output: Path, mode: str = "-o0L") -> None:
    """Appends to OUTPUT. The kernel unpacks one archive after another."""
    names = {part for path in paths for part in (path.relative_to(base),
                                                 *path.relative_to(base).parents)}
    with output.open("ab") as stream:
        subprocess.run(["cpio", "--quiet", mode, "-H", "newc", "-R", "0:0"], cwd=base, check=True,
                       input=b"\0".join(map(bytes, sorted(names))), stdout=stream)


def write_initramfs(folder: Path, architecture: Architecture, job: str,
                    extras: Sequence[Path] = ()) -> Path:
    """Every file has the path that it has here, or in its packages. JOB is the shell script to run."""
    build, root = architecture.build, architecture.root
    if not (build / "perfgate").exists():
        raise OSError(f"{build}/perfgate is missing: run make test-programs arm64-programs")
    project = [build / "perfgate", *build.glob("*.so*"), build / "tests" / "workloads",
               build / "tests" / "go" / "debian", build / "examples", ROOT / "tests",
               ROOT / "examples"]
    initramfs = folder / "initramfs"
    if architecture is X86:
        files = _files_under([*map(Path, TOOLS), *_python(), *project, *extras])
        _archive(files + _libraries(files), Path("/"), initramfs)
    else:
        # Python's library is the same on every machine, and is compiled already on this one.
        chosen = [*(root / tool.removeprefix("/") for tool in TOOLS), *map(architecture.holding, extras),
                  *root.glob("usr/lib/python3.11/lib-dynload"), *root.glob("usr/lib/python3.11/_sysc*"),
                  *(part for part in _python() if part.name != "lib-dynload"), *project,
                  build / "tests" / "go"]
        files = _files_under(chosen)
        files += _foreign_libraries(files, root)
        _archive((file for file in files if root not in file.parents), Path("/"), initramfs)
        _archive((file for file in files if root in file.parents), root, initramfs)
        (folder / "lib").symlink_to("usr/lib")
        _archive([folder / "lib"], folder, initramfs, "-o0")
    shutil.copy(ROOT / "tests" / "guest" / "init", folder)
    (folder / "job").write_text(job)
    _archive([folder / "init", folder / "job"], folder, initramfs)
    return initramfs
