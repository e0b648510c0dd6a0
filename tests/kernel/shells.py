"""Private copies of real, stripped programs that run commands from their input."""

import array
import fcntl
import re
import shutil
import subprocess
import termios
from collections import defaultdict
from pathlib import Path

from support import ROOT, workload_path

INPUTS = ROOT / "tests" / "workloads" / "shell_input"


def symbols_of(path, *options):
    """(address, name) of each function, by binutils."""
    listing = subprocess.run(["nm", "--defined-only", "--format=sysv", *options, path], text=True,
                             capture_output=True, check=True).stdout
    rows = ([cell.strip() for cell in line.split("|")] for line in listing.splitlines())
    return [(int(row[1], 16), row[0]) for row in rows if row[3:4] == ["FUNC"]]


def functions_of(symbols):
    """Maps each function to the entries of all its copies. Aliases are one function."""
    entries = defaultdict(set)
    for address, name in symbols:
        if ".cold" not in name and name != "_start":  # Those are jumped to, never called.
            entries[name.split(".")[0]].add(address)
    names = {frozenset(addresses): name for name, addresses in sorted(entries.items(), reverse=True)}
    return {name: sorted(addresses) for addresses, name in names.items()}


class Shell:
    """ARGV runs in FOLDER, and BINARY, the file to probe, is there too."""

    def __init__(self, folder, argv, binary, symbols, script):
        self.folder, self.argv, self.binary = folder, argv, binary
        self.functions = functions_of(symbols)
        self.script = (INPUTS / script).read_text()


def _with_library(folder, program, library, script):
    path = shutil.which(program)
    needs = subprocess.run([path], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True,
                           capture_output=True, check=True).stdout
    copy = Path(shutil.copy(re.search(rf"/\S+/{library}\S+", needs)[0], folder))
    return Shell(folder, [shutil.copy(path, folder)], copy, symbols_of(copy, "--dynamic"), script)


def sqlite(folder):
    return _with_library(folder, "sqlite3", "libsqlite3", "sqlite.sql")


def ginsh(folder):
    """The shell of GiNaC, a C++ algebra library. Each error in its input is a throw."""
    shell = _with_library(folder, "ginsh", "libginac", "ginsh.txt")
    shell.script += " " * 16384  # It reads a pipe only in whole blocks.
    return shell


def vectorized_report(folder):
    program = Path(shutil.copy(workload_path("report_shell"), folder))
    symbols = symbols_of(shutil.copy(workload_path("report_shell.debug"), folder))
    shutil.copy(ROOT / "tests" / "fixtures" / "version-1.db", folder / "capture.db")
    return Shell(folder, [program], program, symbols, "report.txt")


class Session:
    """A running shell that waits for its input."""

    def __init__(self, fixtures, shell):
        self.shell = shell
        # GiNaC orders terms by their types' addresses, so those must be the same in every run.
        self.process = fixtures.start("setarch", "x86_64", "-R", *shell.argv, cwd=shell.folder,
                                      env={"LD_LIBRARY_PATH": str(shell.folder),
                                           "HOME": str(shell.folder)})
        self.pid = self.process.pid
        self.process.wait_until(self._wants_input, "its first read")

    def _wants_input(self):
        unread = array.array("i", [0])
        fcntl.ioctl(self.process.popen.stdin, termios.FIONREAD, unread)
        state = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[0]
        return not unread[0] and state == "S"

    def mapped(self, name):
        """The path and the load address of the file whose name holds NAME, or None."""
        for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
            if name in line:
                return line.split(maxsplit=5)[5], int(line.split("-")[0], 16)
        return None

    def run_script(self):
        self.process.write(self.shell.script)
        self.process.wait_until(self._wants_input, "the end of the script")

    def finish(self):
        """All that the shell did: its status, and what it wrote."""
        self.process.close_stdin()
        return self.process.status, self.process.stdout, self.process.stderr
