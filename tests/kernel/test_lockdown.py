"""Lockdown for integrity, which Secure Boot turns on, allows tracing. That for confidentiality does not."""

from support import in_guests, lengthy

from .scripted import PAIR, SCRIPT, ScriptCase


@in_guests("lockdown")
@lengthy
class Lockdown(ScriptCase):
    def test_integrity_and_then_confidentiality(self):
        level = self.mount("securityfs") / "lockdown"
        self.assertIn("[integrity]", level.read_text())
        capture = self.profile("open work:200 close", *PAIR, "-F", 200)
        self.assertEnds(capture, "close")
        self.assertTrue(capture.folded().weight("work"))

        # Nothing undoes this.
        level.write_text("confidentiality")
        record = ("record", "-o", self.scratch / "none.db", "--during")
        for arguments in ((*record, "func:span", "--", SCRIPT), (*record, "reclaim", "-a"), ("check",)):
            with self.subTest(arguments):
                refusal = self.perfgate(*arguments, status=None)
                self.assertTrue(refusal.status)
                self.assertRegex(refusal.stdout + refusal.stderr,
                                 r"(?s)under\s+lockdown.*lockdown=integrity")
