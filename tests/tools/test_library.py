"""libperfgate as it is installed: its files, its ABI, and the layouts that objects rely on."""

import re

from support import BUILD, ROOT, SANITIZED, TestCase

LIBRARY = BUILD / "stage/lib/libperfgate.so"
# Released. Add to it under a new version, and change nothing.
ABI = {f"perfgate_{name}@@PERFGATE_0.1" for name in (
    "enabler_close", "enabler_depth", "enabler_free", "enabler_new", "enabler_open",
    "enabler_share", "set_enabler", "version")}
LAYOUTS = {
    "sizeof(struct perfgate_switch)": 64, "PERFGATE_DEPTH_BITS": 20,
    "sizeof(struct perfgate_request)": 32, "PERFGATE_REQUEST_THREAD_CLOSE": 5,
    "sizeof(struct perfgate_queue)": 832, "PERFGATE_OWNER_REQUESTS": 2,
    "offsetof(struct perfgate_queue, requests)": 64,
    "offsetof(struct perfgate_queue, outsiders)": 576,
    "sizeof(struct perfgate_error)": 256, "offsetof(struct perfgate_options, keep_running)": 8,
}


class Library(TestCase):
    def symbols(self, *options):
        rows = (line.split() for line in self.execute("nm", *options).stdout.splitlines())
        return [(row[-2], row[-1]) for row in rows if len(row) > 1]

    def test_it_exports_what_the_header_declares_and_no_more(self):
        exported = {name for kind, name in self.symbols("-D", "--defined-only", LIBRARY)
                    if kind != "A"}
        self.assertEqual(exported, ABI)
        header = (ROOT / "include/perfgate/perfgate.h").read_text()
        self.assertEqual(set(re.findall(r"(?m)^\w.*\b(perfgate_\w+)\(", header)),
                         {name.partition("@")[0] for name in ABI})

    def test_it_needs_only_libbpf_and_never_prints_exits_or_keeps_state(self):
        if SANITIZED:
            self.skipTest("sanitizers add symbols and libraries")
        dynamic = self.execute("readelf", "-d", LIBRARY).stdout
        self.assertEqual(set(re.findall(r"\[(lib\w+\.so\.\d+)\]", dynamic)),
                         {"libperfgate.so.0", "libbpf.so.1", "libc.so.6"})
        for kind, name in self.symbols(BUILD / "libperfgate.a"):
            self.assertNotIn(kind, "bBdDC", name)
            self.assertNotRegex(name, r"^_*(v?[fd]?printf|f?puts|f?write|perror|exit|abort|assert)")
            if kind == "T":
                self.assertRegex(name, "^perfgate_")

    def test_the_layouts_are_as_released(self):
        source = self.scratch / "layouts.c"
        source.write_text("#include <perfgate/gate_abi.h>\n#include <perfgate/perfgate.h>\n" + "".join(
            f'_Static_assert({what} == {value}, "{what}");\n' for what, value in LAYOUTS.items()))
        self.execute("cc", "-fsyntax-only", "-Werror", "-I", BUILD / "stage/include", source)

    def test_install_and_uninstall(self):
        root = self.folder("with space")
        make = ("make", "-C", ROOT, f"BUILD={BUILD}", f"DESTDIR={root}", "PREFIX=/opt/pg",
                *(f"--old-file={path}" for path in BUILD.glob("libperfgate.*")))
        self.execute(*make, "install-library", env={"MAKEFLAGS": ""})
        for name in ("include/perfgate/gate.bpf.h", "lib/libperfgate.so", "lib/libperfgate.a"):
            self.assertTrue((root / "opt/pg" / name).is_file(), name)
        flags = self.execute("pkg-config", "--cflags", "--libs", "--static", "perfgate",
                             env={"PKG_CONFIG_PATH": str(root / "opt/pg/lib/pkgconfig")}).stdout
        self.assertLessEqual({"-I/opt/pg/include", "-L/opt/pg/lib", "-lperfgate", "-lbpf"},
                             set(flags.split()))
        self.execute(*make, "uninstall-library", env={"MAKEFLAGS": ""})
        self.assertEqual([path for path in root.rglob("*") if not path.is_dir()], [])
