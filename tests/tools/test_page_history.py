"""The HTML report of a daemon's captures: times of day, comparisons, histories and a whole day."""

import json
import shlex

from support import MS, PERFGATE, SECOND, lengthy
from support.made import (INDEXER, ROTATION, Link, Made, Step, chained, rotated, ten_minutes,
                          waiting, with_history)
from support.page import (AFTERNOON, FLAME_ROW, HOLDER, SERVE, TRACK, InChromium, InFirefox,
                          PageCase, browsers_differ, nanoseconds)

DAY = 144 * ROTATION


def made_shop(fixtures, name, lock_ns):
    """A minute in which /items waits for a lock so long, and /cart does not."""
    made = Made(fixtures, name, counts_labels=1)
    for at in range(120):
        lock = waiting(lock_ns + at * 1000, Link("lock", SERVE + "look_up"),
                       Link("cpu", "indexer|rebuild", INDEXER))
        steps = [Step("running", 4 * MS, SERVE + "parse"), *[lock] * (at % 2)]
        made.steps(at * SECOND // 2, steps, "GET /items" if at % 2 else "GET /cart")
        if at % 2:
            made.send_commit(time=(at + 1) * SECOND // 2)
    return made.finish(time=60 * SECOND)


class History:
    def run_command(self, selector, *more):
        """The one that the page gives."""
        name, *arguments = shlex.split(self.page.text(selector))
        self.assertEqual(name, "perfgate")
        return self.execute(PERFGATE, *arguments, *more).stdout

    @browsers_differ
    def test_a_window_has_its_time_of_day_uid_and_cgroup(self):
        paths = []
        for day, name in enumerate(("it's here.db", "next.db")):
            made = Made(self, name, started_realtime=AFTERNOON + day * DAY)
            made.steps(1500 * MS, [Step("running", (5 + day) * MS, SERVE + "work")],
                       cgroup=f"/system.slice/shop-{day}.scope")
            paths.append(made.finish(time=2 * SECOND).path)
        page = self.open(*paths)
        self.assertIn("2026-01-31 14:05 to 2026-02-01 14:05:02 NPT · 4.00 s", page.text("#facts"))
        self.assertEqual(self.column("#windows", "Opened, NPT"),
                         ["02-01 14:05:01.500", "01-31 14:05:01.500"])
        self.assertEqual(self.column("#windows", "Cgroup"), ["shop-1.scope", "shop-0.scope"])
        self.type_in("#mention", "shop-0")
        page.click("#windows .row", 0.1)
        self.assertIn("2026-01-31 14:05:01.500 NPT · cgroup /system.slice/shop-0.scope",
                      page.text("#picked-facts"))
        kept, = json.loads(self.run_command("#picked-command", "--format", "json"))["kept"]
        self.assertEqual([kept["uid"]], self.column("#windows", "Uid"))
        # The day between the captures takes little of the axis.
        left, dot, right = (page.point(*at)[0] for at in (("#scatter", 52), ("#scatter .ring",),
                                                          ("#scatter", 1)))
        self.assertNear((dot - left) / (right - left), 0.34, plus=0.03)
        page.click("#clear")
        self.enter("#since", "14:05")
        self.assertEqual(self.column("#windows", "Cgroup"), ["shop-1.scope"])

    def test_the_heading_gives_the_reports_filters(self):
        page = self.open(self.server.path, "--since", "2026-01-31 14:05:02", "--label", "SEL*",
                         "--slower-than", "13ms")
        self.assertRegex(page.text("#request"), r"14:05:02 NPT.*'SEL\*'.*13 ?ms")
        self.assertIn("2026-01-31 14:05:02 to 14:05:11 NPT", page.text("#facts"))
        self.assertEqual(self.ids(), [6, 5, 4])
        self.open(self.server.path, "--since", "2026-02-02 10:00")
        self.assertIn("No window was kept", page.text("#messages"))
        self.assertEqual(self.open().texts("#request"), [])

    def test_changes_lead_to_their_windows(self):
        before, after = made_shop(self, "before.db", MS), made_shop(self, "after.db", 30 * MS)
        changes = json.loads(after.report("--format", "json", "--compare", before.path))["changes"]
        page = self.open(after.path, "--compare", before.path)
        self.assertIn("before.db", page.text("#against"))
        self.assertRegex(page.text("#shift"), r"max 5.12 ms → 34.1 ms")
        self.assertEqual(len(page.texts("#changes button")), len(changes))
        self.assertEqual([change["label"] for change in changes], ["GET /items", None])
        for change, text, growth in zip(changes, ("GET /items", "look_up"),
                                        page.texts("#changes b")):
            self.assertNear(nanoseconds(growth), change["after_ns"] - change["before_ns"],
                            percent=0.51)
            page.click("#changes button", text=text)
            self.assertEqual(page.text("#chosen"), "60 of 120 kept windows")
            page.click("#changes [aria-pressed=true]")
        self.open(after.path, "--compare", made_shop(self, "equal.db", 30 * MS).path)
        self.assertIn("Nothing is slower", page.text("#comparison"))
        self.assertEqual(self.open(after.path).texts("#comparison"), [])

    def test_the_history_is_apart_from_the_windows_own_time(self):
        capture = with_history(self)
        page = self.open(capture.path, "--before")
        self.assertEqual(page.text("#total"), "120 ms of CPU time before the windows, 120 samples")
        page.hover(page.point("#flame", 0.9, 2.5 * FLAME_ROW))
        self.assertEqual(page.text("#tooltip > b"), "[before]")
        # The first window holds the samples that the second's history shares.
        page.click("#windows .row", text="/cart")
        self.assertShows("#total", 60 * MS)
        self.assertEqual([row[3:] for row in self.rows("#steps")], [
            ["indexer 109", "[before], 40 samples", "rebuild_index (index.c:88) < indexer"],
            ["app 101", "[before], 20 samples", "evict < main"],
            ["app 101", "100 samples", "render < request < main"]])
        page.click("#tracks", 0.3, 10 + TRACK)
        self.assertEqual(page.texts("#stacks li")[0], "rebuild_index")
        self.choose("#event", "ArrowDown")
        self.assertEqual(page.text("#total"), "20.0 ms of wall time, 100 samples")
        self.assertEqual(len(self.rows("#steps")), 1)
        self.assertShows("#split", 20 * MS)

    def test_a_skipped_file_is_named_under_every_rule(self):
        folder = self.folder("captures")
        chained(self).path.rename(folder / "a.db")
        Made(self, folder / "b.db", rule_name="other").finish()
        (folder / "broken.db").write_bytes((folder / "a.db").read_bytes()[:5000])
        page = self.open(folder)
        self.assertIn("broken.db", page.text("#messages"))
        page.follow("#rules a:not([aria-current])")
        self.assertIn("broken.db", page.text("#messages"))

    def test_too_many_windows_are_sampled_and_the_page_says_so(self):
        folder = self.folder("captures")
        rotated(ten_minutes(self, 2), folder, 20, AFTERNOON)
        report = json.loads(self.perfgate("report", folder, "--format", "json").stdout)
        durations = sorted((kept["duration_ns"] for kept in report["kept"]), reverse=True)
        page = self.open(folder)
        self.assertRegex(page.text("#sampled"), r"lists 1\d,\d{3} of the 24,000 kept windows")
        self.assertFiguresAgree(report, "requests")
        self.assertEqual(page.text("#chosen"), "24,000 kept windows")
        self.assertNotIn("≈", page.text("#total") + page.text("#causes") + page.text("#split"))
        self.assertShows("#total", sum(durations))
        self.assertIn(f"{report['samples']:,} samples", page.text("#total"))

        # The slowest are all there.
        least = durations[1000] // MS * MS
        self.enter("#shortest", f"{least}ns")
        self.assertEqual(page.text("#chosen"),
                         f"{sum(ns >= least for ns in durations):,} of 24,000 kept windows")
        page.click("#clear")

        label = report["labels"][0]
        page.click("#tables button", text="By label")
        self.assertEqual(self.column("#labels", "Windows")[0], f"{label['kept']:,}")
        page.click("#labels .row")
        self.assertRegex(page.text("#total"), "^≈")
        self.assertNear(nanoseconds(page.text("#total")), label["kept_ns"], percent=5)

        self.enter("#since", "15:00")
        self.enter("#until", "16:00")
        estimate = int(page.text("#chosen").split()[0].strip("≈").replace(",", ""))
        self.run_command("#narrower")
        page.open(self.scratch / "part.html")
        self.assertEqual(page.texts("#sampled"), [])
        self.assertNear(estimate, int(self.figures()["kept"].replace(",", "")), percent=10)

    @lengthy
    def test_a_sampled_wide_window_keeps_the_samples_that_it_shares(self):
        made = Made(self, scope="process", started_realtime=AFTERNOON)
        for at in range(30_000):
            made.window(start=at * MS, duration=3 * MS)
            made.run((at + 2) * MS, Step("running", MS, "main|spin"), thread=HOLDER)
        page = self.open(made.finish().path)
        self.assertShows("#total", 30 * SECOND)
        page.click("#windows .row", 0.1)
        page.press("End")
        for _ in range(6):
            page.press("ArrowUp", "Enter")
            self.assertEqual(page.text("#total"), "3.00 ms of CPU time, 15 samples")

    @lengthy
    def test_an_enormous_window_is_thinned(self):
        made = Made(self, scope="all")
        made.window(duration=400 * SECOND)
        for stack, count in (("main|hot", 1_500_000), ("main|warm", 500_000)):
            made.samples(stack, count, time=len(stack), every=400 * SECOND // count)
        page = self.open(made.finish().path, "--window", 1)
        self.assertIn("only 1 sample in 2", page.text("#picked-remarks"))
        self.type_in("#search", "warm")
        self.assertShows("#matched", 100 * SECOND)


class HistoryInChromium(History, InChromium, PageCase):
    pass


class HistoryInFirefox(History, InFirefox, PageCase):
    pass
