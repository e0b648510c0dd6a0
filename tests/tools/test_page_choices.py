"""The HTML report: how the reader's choices combine, and what follows them."""

import json
import re

from support import MS, SECOND, US, wait_until
from support.made import Link, Made, Step, chained, waiting
from support.page import (AFTERNOON, FLAME_ROW, HOLDER, LOCK, SERVE, TRACK, InChromium, InFirefox,
                          PageCase, browsers_differ)

VIEW = ("#figures", "#causes", "#windows", "#labels", "#filters", "#timeline", "#profile",
        "[aria-pressed=true]")


def made_replica(fixtures, name="replica.db", **settings):
    """After the server: it waits for a disk, is slower, and has a baseline of its own."""
    made = Made(fixtures, name, **{"after": 2 * MS, "started_realtime": AFTERNOON + 20 * SECOND,
                                   **settings})
    for at in range(3):
        made.steps(at * SECOND, [waiting(30 * MS, Link("disk", SERVE + "flush", resource="/log"))])
    made.steps(3 * SECOND, [Step("blocked", 40 * MS, SERVE + "idle")], end="stop")
    made.steps(500 * MS, [Step("running", 8 * MS, SERVE + "replay")], baseline=1)
    made.totals(windows_too_fast=50, duration=7 * MS)
    return made.finish(time=4 * SECOND)


class Choices:
    def view(self):
        page = self.page
        return ([page.texts(selector) for selector in VIEW],
                page.each("input, select", "[it.id, it.value, it.checked]"),
                page.each("#flame canvas, #tracks canvas, #scatter canvas", "it.toDataURL()"),
                page.evaluate("document.documentElement.dataset.theme"))

    def address(self, last):
        """It is written at once, unless it has just changed very often."""
        return wait_until(lambda: last in (found := self.page.evaluate("location.hash")) and found,
                          f"{last} in the address")

    @browsers_differ
    def test_the_address_keeps_the_view(self):
        page = self.open(self.server.path, made_replica(self).path)
        self.choose("#capture", "ArrowDown")
        self.enter("#shortest", "20 ms")
        self.enter("#since", "14:05:06.500")
        self.type_in("#mention", "up")
        page.click("#causes button", text="lock_row")
        page.click("#windows .head button", text="Opened")
        page.click("#windows .row", 0.1, text="100 ms")
        page.drag(page.point("#tracks", 0.5, 10), page.point("#tracks", 0.9, 10))
        page.click("#theme")
        page.click("#flame", 0.6, 4.5 * FLAME_ROW)
        self.type_in("#search", "r&w")
        page.type("ro")
        fragment = self.address("search=ro")
        view = self.view()
        self.assertEqual(page.text("#total"), "update: 96.0 ms, 96.0% of 100 ms")
        page.reload()
        self.assertEqual(self.view(), view)
        # The report may be made anew, with its captures in another order.
        self.open(self.scratch / "replica.db", self.server.path, fragment=fragment)
        self.assertEqual(self.picked(), "7: 100 ms")
        self.assertEqual(page.text("#total"), "update: 96.0 ms, 96.0% of 100 ms")
        self.assertEqual(len(page.texts(".chip")), 6)

    def test_the_address_keeps_the_other_views(self):
        page = self.open()
        page.click("#tables button", text="By label")
        page.click("#labels .row", text="SELECT")
        page.click("#kernel")
        page.click("#compare")
        self.choose("#event", "End")
        page.click("#views button", text="Leaves first")
        page.click("#flame", 0.5, 1.5 * FLAME_ROW)
        page.click("#views button", text="Functions")
        fragment = self.address("functions")
        view = self.view()
        self.open(fragment=fragment)
        self.assertEqual(self.view(), view)
        page.click("#clear")
        self.assertNotIn("label=", page.evaluate("location.hash"))

    def test_an_address_that_does_not_fit_says_so(self):
        page = self.open(fragment="#window=zzzzzzz-9&label=%3Cb%3E&since=soon&zoom=x&ages=1")
        self.assertEqual([re.search("names (.*), which", text)[1] for text in page.texts(".warning")],
                         ["label <b>", "window zzzzzzz-9", "since soon"])
        self.assertShows("#total", 375 * MS)

    def test_a_wide_window_has_its_waits_and_cpu_time(self):
        made = Made(self, "wide.db", scope="process")
        made.steps(0, [Step("running", 4 * MS, "main|parse"), Step("blocked", 20 * MS, LOCK, HOLDER),
                       Step("running", 2 * MS, "main|reply")])
        made.run(4 * MS, Step("running", 18 * MS, "main|rebuild"), thread=HOLDER)
        page = self.open(made.finish().path)
        page.click("#windows .row")
        self.assertEqual([row[2:5] for row in self.rows("#steps")], [
            ["running", "app 101", "20 samples"], ["running", "holder 102", "90 samples"],
            ["blocked", "app 101", "woken by holder 102"], ["running", "app 101", "10 samples"]])
        page.click("#tracks", 0.6, 10)
        self.assertIn("lock_row", page.texts("#stacks li"))
        self.assertEqual(page.text("#total"), "24.0 ms of CPU time, 120 samples")
        self.assertNotIn("wall", page.text("#report"))

    def test_figures_causes_and_baseline_follow_the_capture(self):
        captures = (self.server, made_replica(self))
        page = self.open(*(capture.path for capture in captures))
        page.click("#compare")
        self.assertIn("5 typical windows", page.text("#key"))
        for capture, left_out, typical in zip(captures, ("1 abandoned", "1 still open"),
                                              ("4 typical windows", "1 typical window, mean 8")):
            self.choose("#capture", "ArrowDown")
            self.assertFiguresAgree(capture.json())
            self.assertEqual(self.figures()["not in those"], left_out)
            self.assertIn(typical, page.text("#key"))
            share, words = re.search(r"([\d.]+)% +[\d.]+ ms +(\w+ .*)", capture.report()).groups()
            self.assertIn(f"{float(share):.1f}% {words}", page.texts("#causes button")[0])
        self.assertEqual(len(page.texts("#causes button")), 1)
        page.hover(page.point("#histogram", 0.15))
        self.assertIn("0 windows, 0 kept", page.text("#tooltip"))
        page.click("#views button", text="Functions")
        self.assertCountEqual(self.column("#functions", "Function"),
                              ["main", "serve", "flush", "replay"])

    def test_figures_follow_the_time(self):
        made = Made(self, started_realtime=AFTERNOON)
        for second in range(6):
            made.steps(second * SECOND + MS, [Step("running", (10 + second) * MS, SERVE + "work")])
            made.totals(windows_too_fast=200, duration=(1 + second) * 300 * US)
            made.commit(time=(second + 1) * SECOND)
        page = self.open(made.finish(time=6 * SECOND).path)
        self.enter("#since", "14:05:02")
        self.enter("#until", "14:05:04")
        self.assertEqual(page.text("#scope"), "Figures of 14:05:02 to 14:05:04")
        self.assertEqual(self.ids(), [4, 3])
        self.assertFiguresAgree(json.loads(made.report(
            "--format", "json", "--since", "2026-01-31T08:20:02Z", "--until", "2026-01-31T08:20:04Z")))

    def test_functions_are_of_the_zoomed_part(self):
        page = self.open()
        page.click("#flame", 0.6, 4.5 * FLAME_ROW)
        page.click("#views button", text="Functions")
        self.assertEqual(dict(zip(self.column("#functions", "Function"),
                                  self.column("#functions", "Total %"))),
                         {"update": "100.0%", "lock_row": "93.2%", "futex_wait": "93.2%",
                          "schedule": "93.2%", "write": "6.8%"})
        self.assertNotIn("0.0%", self.column("#functions", "Own %"))
        page.click("#unzoom")
        self.assertIn("parse", self.column("#functions", "Function"))
        page.click("#views button", text="Leaves first")
        page.click("#flame", 0.05, 1.5 * FLAME_ROW)
        page.click("#views button", text="Functions")
        self.assertCountEqual(self.column("#functions", "Function"),
                              ["main", "serve", "select", "sort"])

    @browsers_differ
    def test_a_drag_over_time_keeps_the_durations(self):
        page = self.open()
        self.enter("#shortest", "12ms")
        self.enter("#longest", "150ms")
        page.drag(page.point("#scatter", 0.4, 0.05), page.point("#scatter", 0.99, 0.5))
        self.assertEqual(self.ids(), [7, 6, 5])
        self.assertEqual(page.each("#shortest, #longest", "it.value"), ["12ms", "150ms"])
        page.click("#histogram", 0.99)
        self.assertEqual(self.ids(), [8])
        self.assertEqual(len(page.texts(".chip")), 2)

    @browsers_differ
    def test_a_time_range_by_keyboard(self):
        page = self.open()
        self.tab_to("scatter")
        page.press(*["ArrowLeft"] * 8, shift=True)
        self.assertEqual(page.text("#announcer"), "14:05:06.600 to 14:05:11")
        page.press("Enter")
        self.assertEqual(self.ids(), [8, 7, 9])
        page.press("Tab", shift=True)
        page.press(*"14:05:08", "Enter")
        self.assertEqual(self.ids(), [7])

    @browsers_differ
    def test_the_focus_stays_in_sight(self):
        page = self.open(self.server.path, "--window", 8, size=(1200, 420))
        page.click("#about summary")
        for shift, last in ((True, "clear"), (False, "flame")):
            for _ in range(30):
                page.press("Tab", shift=shift)
                name, top, bar = page.evaluate("""[document.activeElement.id,
                    document.activeElement.getBoundingClientRect().top,
                    document.getElementById("filters").getBoundingClientRect().bottom]""")
                if name == last:
                    break
                self.assertBetween(top, bar, 420, name)
            self.assertEqual(name, last)
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.press("/")
        self.assertTrue(page.evaluate("""(box => document.elementFromPoint(box.x + 9, box.y + 2).id)
            (document.activeElement.getBoundingClientRect()) === 'search'"""))

    def test_a_cause_leaves_every_other_choice(self):
        page = self.open(chained(self, started_realtime=AFTERNOON).path)
        self.enter("#longest", "80ms")
        self.enter("#since", "14:05:00.05")
        self.type_in("#mention", "GET")
        page.click("#tables button", text="By label")
        page.click("#labels .row", text="/cart")
        page.click("#views button", text="Functions")
        self.type_in("#search", "lock")
        self.assertEqual([text[:5] for text in page.texts("#causes button")],
                         ["50.7%", "43.5%", "5.8% "])
        page.click("#causes button", text="rebuild_index")
        self.assertEqual(page.text("#chosen"), "1 of 5 kept windows")
        self.assertEqual(len(page.texts(".chip")), 5)
        self.assertEqual(self.column("#functions", "Function"), ["pthread_mutex_lock"])
        self.assertEqual(page.evaluate("document.activeElement.ariaPressed"), "true")

    def test_a_counted_event_has_a_timeline_and_its_unit(self):
        wide = Made(self, "wide.db", scope="process")
        wide.steps(0, [Step("blocked", 20 * MS, LOCK)])
        wide.samples("main|grow", 30, time=5 * MS, every=100 * US, event=1, weight=4, thread=HOLDER)
        page = self.open(wide.finish().path, "--event", "page-faults", "--window", 1)
        self.assertEqual(self.rows("#steps")[1][1:], ["2.90 ms", "running", "holder 102",
                                                      "120 page-faults", "grow < main"])
        page.hover(page.point("#tracks", 0.4, 10 + TRACK))
        self.assertIn("120 page-faults", page.text("#tooltip"))
        made = Made(self, "thread.db")
        made.steps(0, [Step("blocked", 20 * MS, LOCK), Step("running", 5 * MS, "main|compute")])
        made.samples(SERVE + "update|write", 10, time=21 * MS, every=100 * US, event=1, weight=1)
        made.finish()
        for options in (("--event", "page-faults"), ()):
            self.open(made.path, "--window", 1, *options)
            if not options:
                self.choose("#event", "End")
            self.assertEqual(self.rows("#steps")[-1][3:],
                             ["10 page-faults", "write < update < serve < main"])
            self.assertEqual(page.text("#total"), "10 page-faults, 10 samples")
        page.hover(page.point("#flame", 0.5, 9))
        self.assertIn("10 page-faults", page.text("#tooltip"))
        page.click("#views button", text="Functions")
        self.assertEqual(self.column("#functions", "Own page-faults")[0], "10")

    @browsers_differ
    def test_a_range_that_makes_no_sense_gets_a_message(self):
        page = self.open()
        for low, high, values, hint in (("#shortest", "#longest", ("20ms", "15ms", "1s"), "unit"),
                                        ("#since", "#until", ("14:05:08", "14:05:03", "14:06"),
                                         "written 14:05")):
            self.enter(low, values[0])
            chosen = self.ids()
            for text, message in ((values[1], "starts after its end"), ("25", hint)):
                self.enter(high, text)
                self.assertIn(message, page.text(".fault"))
                self.assertEqual(self.ids(), chosen)
            self.enter(high, values[2])
            self.assertEqual(page.texts(".fault"), [])
        self.assertEqual(self.ids(), [8])

    @browsers_differ
    def test_nothing_moves_while_the_reader_types(self):
        capture = chained(self)
        for width in (1080, 420):
            page = self.open(capture.path, size=(width, 900))
            for field, others, texts in (("#mention", "#windows", ("/cart", "none")),
                                         ("#search", "#flame", ("l", "/(/"))):
                page.click(field, 0.2)
                places = page.each(f"{field}, {others}", "it.getBoundingClientRect().toJSON()")
                for text in texts:
                    page.type(text)
                    self.assertEqual(
                        page.each(f"{field}, {others}", "it.getBoundingClientRect().toJSON()"),
                        places, (width, text))
                page.type("")

    def test_long_capture_names_can_be_told_apart(self):
        start = "a-folder-with-a-very-long-name-that-fills-any-menu"
        paths = []
        for host in ("east", "west"):
            (self.scratch / f"{start}-{host}").mkdir()
            paths.append(made_replica(self, f"{start}-{host}/and-a-long-name-as-well.db").path)
        page = self.open(*paths)
        self.assertEqual(page.evaluate("[...capture.options].map(it => it.text)"),
                         ["All captures", "1: east, 14:05:20", "2: west, 14:05:20"])
        self.choose("#capture", "End")
        self.assertIn("west", page.text(".chip"))
        self.assertShows("#total", 90 * MS)


class ChoicesInChromium(Choices, InChromium, PageCase):
    pass


class ChoicesInFirefox(Choices, InFirefox, PageCase):
    pass
