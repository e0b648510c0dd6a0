"""Installed, packaged, or built from a clone, perfgate does its job outside the checkout."""

import os
import re
import shutil
import unittest
from pathlib import Path

from support import BUILD, ROOT, SANITIZED, TestCase, lengthy, needs, time_limit, workload_path

# The test's own make must not take options from the one that runs the suite.
OWN_MAKE = {"MAKEFLAGS": "", "MAKELEVEL": ""}
# Shadows the system's folders and hides the checkout and systemd, in a private mount namespace.
SANDBOX = """set -e
for folder in /usr /etc /var/lib/dpkg; do
    mkdir -p "$1/upper$folder" "$1/work$folder"
    mount -t overlay -o "lowerdir=$folder,upperdir=$1/upper$folder,workdir=$1/work$folder" \\
        overlay $folder
done
mount -t tmpfs none /run
mount -t tmpfs none "$2"
echo sandboxed
read -r _
"""


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


@unittest.skipIf(SANITIZED, "a sanitized build is not for shipping")
class Shipping(TestCase):
    def make(self, *arguments):
        self.execute("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments,
                     env=OWN_MAKE)

    def assertProfiles(self, *perfgate):
        script = shutil.copy(workload_path("script"), self.scratch)
        capture = self.scratch / "shipped.db"
        self.execute(*perfgate, "record", "-o", capture, "--during", "func:span", "--", script,
                     "span { work:50 }")
        self.assertRegex(self.execute(*perfgate, "report", capture, "--format", "folded").stdout,
                         r";main;.*;span;.*;work\b")
        self.assertIn("<html", self.execute(*perfgate, "report", capture, "--format", "html").stdout)

    def test_install_and_uninstall(self):
        stage = self.folder("with space")
        self.make("install", f"DESTDIR={stage}")
        self.assertLessEqual({"etc/perfgate/perfgate.conf", "usr/local/lib/libperfgate.so.0",
                              "usr/local/share/doc/perfgate/examples/own_events.c",
                              "usr/local/share/bash-completion/completions/perfgate"},
                             set(files_under(stage)))
        self.assertIn("\nExecStart=/usr/local/bin/perfgate daemon\n",
                      (stage / "usr/local/lib/systemd/system/perfgate.service").read_text())
        self.make("uninstall", f"DESTDIR={stage}")
        self.assertEqual(files_under(stage), [])

    def test_an_edited_config_is_kept(self):
        stage = self.folder("stage")
        config = stage / "opt/pg/etc/perfgate/perfgate.conf"
        config.parent.mkdir(parents=True)
        config.write_text("# mine\n")
        self.make("install", f"DESTDIR={stage}", "PREFIX=/opt/pg")
        self.assertIn("\nExecStart=/opt/pg/bin/perfgate daemon -c /opt/pg/etc/perfgate/perfgate.conf",
                      (stage / "opt/pg/lib/systemd/system/perfgate.service").read_text())
        self.make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/pg")
        self.assertEqual(files_under(stage), [str(config.relative_to(stage))])
        self.assertEqual(config.read_text(), "# mine\n")

    def man_page(self, path):
        groff = self.execute("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", path)
        self.assertEqual(groff.stderr, "")
        return " ".join(groff.stdout.split())

    @needs("program:groff")
    def test_the_man_pages_have_every_command_option_and_key(self):
        stage = self.folder("stage")
        self.make("install", f"DESTDIR={stage}", "PREFIX=/usr")
        commands = self.man_page(stage / "usr/share/man/man1/perfgate.1")
        for command in re.findall(r"^  (\w+)  +\w", self.perfgate("--help").stdout, re.M):
            self.assertIn(f"perfgate {command}", commands)
            rows = re.findall(r"^  (?:-., |    )--.*(?:\n {20}.*)*",
                              self.perfgate(command, "--help").stdout, re.M)
            self.assertTrue(rows, command)
            for row in rows:
                self.assertIn(" ".join(row.split()), commands)
        keys = self.man_page(stage / "usr/share/man/man5/perfgate.conf.5")
        for key in re.findall(r"^#?([a-z-]+) =", (ROOT / "packaging/perfgate.conf").read_text(), re.M):
            self.assertIn(f" {key} = ", keys)
        self.assertNotIn(" duration = ", keys)

    @needs("root", "btf")
    def test_a_program_finds_the_library_once_it_is_installed(self):
        sandbox = self.start("unshare", "-m", "sh", "-c", SANDBOX, "-", self.mount("tmpfs"), "/var/cache")
        sandbox.wait_for_output("sandboxed")
        inside, program = ("nsenter", "-m", "-t", sandbox.pid), self.scratch / "own_events"
        self.execute(*inside, "make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}",
                     "install-library", env=OWN_MAKE)
        self.execute(*inside, "cc", "-o", program, ROOT / "examples/own_events.c", "-lperfgate")
        self.assertIn("after: 0 samples", self.execute(*inside, program).stdout)

    @needs("root", "btf", "uprobes", "program:dpkg-shlibdeps")
    @time_limit(180)
    def test_the_package(self):
        self.make("deb", f"DEB_FOLDER={self.scratch}")
        package, = self.scratch.glob("perfgate_*.deb")
        self.assertRegex(self.execute("dpkg-deb", "-f", package, "Depends").stdout,
                         r"libbpf1 \(>= .*libsqlite3-0")
        layers = self.mount("tmpfs")
        sandbox = self.start("unshare", "-m", "sh", "-c", SANDBOX, "-", layers, ROOT)
        sandbox.wait_for_output("sandboxed")
        inside = ("nsenter", "-m", "-t", sandbox.pid)
        dpkg = (*inside, "dpkg", "--no-triggers", "--force-unsafe-io", "--log=/dev/null")

        self.execute(*dpkg, "--install", package)
        self.assertEqual(list(Path(layers, "upper/etc").rglob("perfgate.service")), [])
        self.assertProfiles(*inside, "/usr/bin/perfgate")
        self.assertRegex(self.execute(*inside, "/usr/bin/perfgate", "check").stdout, r"ok +func:")
        self.execute(*inside, "/usr/bin/perfgate", "daemon", "--check")
        self.assertIn("-lperfgate", self.execute(*inside, "pkg-config", "--libs", "perfgate").stdout)

        self.execute(*dpkg, "--remove", "perfgate")
        self.assertEqual([name for name in files_under(layers / "upper")
                          if "perfgate" in name and not name.startswith("var/")],
                         ["etc/perfgate/perfgate.conf"])

    @needs("root", "btf", "uprobes", "program:git")
    @unittest.skipUnless((ROOT / ".git").exists(), "needs a git checkout")
    @time_limit(400)
    @lengthy
    def test_a_clone(self):
        clone, stage, trust = self.scratch / "clone", self.folder("stage"), self.scratch / "gitconfig"
        # Under sudo, the checkout is another user's.
        trust.write_text("[safe]\ndirectory = *\n")
        self.execute("git", "clone", "--depth=1", ROOT.as_uri(), clone,
                     env={"GIT_CONFIG_GLOBAL": str(trust)})
        build = self.start("make", "-C", clone, f"-j{os.cpu_count()}", "BUILD=build", "CFLAGS=-O0",
                           "install", f"DESTDIR={stage}", env=OWN_MAKE)
        build.popen.wait()
        build.wait()
        self.assertEqual(self.execute("git", "-C", clone, "status", "--porcelain").stdout, "")
        shutil.rmtree(clone)
        self.assertProfiles(stage / "usr/local/bin/perfgate")
