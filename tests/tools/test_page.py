"""The HTML report's views, each against what the capture holds."""

import shutil

from support import MS, SECOND, needs
from support.made import (HOSTILE, Link, Made, Step, chained, generated, ordinary, probed,
                          throttled, two_rules, waiting)
from support.page import (FLAME_ROW, HOLDER, LOCK, SERVE, TRACK, InChromium, InFirefox, PageCase,
                          browsers_differ, nanoseconds)


class Views:
    def flame_colour(self, x, row):
        """The name in the style sheet of the colour at the top of a row."""
        return self.page.evaluate(f"""(() => {{
            const canvas = document.querySelector("#flame canvas");
            const copy = new OffscreenCanvas(1, 1).getContext("2d");
            copy.drawImage(canvas, -Math.round({x} * canvas.width), -{row * FLAME_ROW + 1});
            const [r, g, b, alpha] = copy.getImageData(0, 0, 1, 1).data;
            const hex = "#" + (1 << 24 | r << 16 | g << 8 | b).toString(16).slice(1);
            const style = getComputedStyle(canvas);
            return alpha < 255 ? "faint" : ["running", "runnable", "blocked", "unsampled", "excess",
                "shared", "novel"].find(name => style.getPropertyValue("--" + name).trim() === hex);
        }})()""")

    def test_totals_agree_with_the_json_report(self):
        page = self.open()
        report = self.server.json()
        self.assertFiguresAgree(report)
        self.assertEqual(self.figures()["kept"], str(report["windows"]["kept"]))
        self.assertCountEqual(self.column("#windows", "Uid"),
                              [window["uid"] for window in report["kept"]])
        ended = [window for window in report["kept"] if window["end"] != "abandoned"]
        self.assertShows("#total", sum(window["duration_ns"] for window in ended))
        self.assertEqual(len(page.texts("#split .swatch")), 4)
        for text in page.texts("#split .swatch"):
            expected = sum(window["time_ns"][text.split()[0]] for window in ended)
            self.assertNear(nanoseconds(text), expected, percent=0.51, detail=text)

    def test_functions_agree_with_folded_stacks(self):
        made = Made(self, "uneven.db")
        # Samples divide running time across windows, and recursion counts once.
        made.steps(0, [Step("running", 3 * MS, "main|walk|walk|walk"), Step("running", 9 * MS)])
        made.steps(SECOND, [Step("running", 5 * MS, "main|sort"), Step("blocked", 7 * MS)])
        capture = made.finish()
        folded = capture.folded()
        self.open(capture.path).click("#views button", text="Functions")
        totals = dict(zip(self.column("#functions", "Function"), self.column("#functions", "Total")))
        self.assertEqual(set(totals), {"main", "walk", "sort", "[unattributed]"})
        for name, total in totals.items():
            self.assertNear(nanoseconds(total), folded.weight(name), percent=0.51, detail=name)
        self.page.click("#functions .head button", text="Function")
        self.type_in("#search", "a")
        self.assertEqual(self.column("#functions", "Function"), ["[unattributed]", "main", "walk"])
        self.page.click("#functions .row", text="walk")
        self.assertRegex(self.page.text("#announcer"), "^walk: 6.38 ms")

    @browsers_differ
    def test_flame_graph_is_coloured_by_state_in_both_themes(self):
        for scheme in ("light", "dark"):
            page = self.open(scheme=scheme)
            self.assertEqual(page.evaluate("document.documentElement.dataset.theme"), scheme)
            for _ in range(2):
                self.assertEqual([self.flame_colour(x, 0) for x in (0.1, 0.25, 0.6, 0.98)],
                                 ["running", "runnable", "blocked", "unsampled"])
                background = page.evaluate("getComputedStyle(document.body).backgroundColor")
                page.click("#theme")
                self.assertNotEqual(
                    page.evaluate("getComputedStyle(document.body).backgroundColor"), background)

    def test_click_on_a_window_shows_its_timeline(self):
        page = self.open()
        page.click("#windows .row", text="200 ms")
        self.assertEqual(self.picked(), "8: 200 ms")
        self.assertShows("#total", 200 * MS)
        self.assertEqual([row[:4] for row in self.rows("#steps")], [
            ["0 ns", "2.00 ms", "unsampled", "before sampling began"],
            ["2.00 ms", "2.00 ms", "running", "10 samples"],
            ["4.00 ms", "180 ms", "blocked", "woken by holder 102"],
            ["184 ms", "6.00 ms", "runnable", "CPU held by backup 7"],
            ["190 ms", "10.0 ms", "running", "50 samples"]])
        self.assertEqual(page.texts("#stacks li:first-child"),
                         ["lock_row", "schedule", "try_to_wake_up"])
        page.click("#tracks", 0.97, 10)
        self.assertEqual(page.texts("#stacks li"), ["write", "update", "serve", "main"])
        page.drag(page.point("#tracks", 0.915, 10), page.point("#tracks", 0.945, 10))
        page.hover(page.point("#tracks", 0.5, 10))
        self.assertIn("CPU held by backup", page.text("#tooltip"))
        page.click("#unpick")
        self.assertEqual(page.texts("#timeline"), [])
        self.assertShows("#total", 375 * MS)

    def test_timeline_of_summed_and_unrecorded_waits(self):
        made = Made(self, "brief.db")
        window = made.window(running=4 * MS, blocked=16 * MS)
        made.wait(LOCK, start=10 * MS, blocked=10 * MS)
        made.wait(None, start=8 * MS, blocked=4 * MS, count=4)
        page = self.open(made.finish().path, "--window", window)
        self.assertEqual([row[:4] for row in self.rows("#steps") if row[2] == "blocked"],
                         [["5.00 ms", "4.00 ms", "blocked", "4 brief waits"],
                          ["10.0 ms", "10.0 ms", "blocked", ""]])
        self.assertIn("2.00 ms of waits have no record", page.text("#picked-remarks"))

    def test_dots_choose_a_window_or_a_stretch(self):
        page = self.open()
        page.click("#windows .row", text="100 ms")
        dot = page.point("#scatter .ring")
        page.press("Escape")
        page.drag(dot, dot)
        self.assertEqual(self.picked(), "7: 100 ms")
        page.drag((dot[0] - 15, dot[1] + 15), page.point("#scatter", 0.99, 0.01))
        self.assertEqual(self.ids(), [8, 7])

    def test_abandoned_window_is_profiled_only_alone(self):
        page = self.open()
        self.assertIn("less 1 abandoned", page.text("#chosen"))
        page.click("#windows .row", text="abandoned")
        self.assertShows("#total", 50 * MS)
        self.assertIn("true end is unknown", page.text("#picked-remarks"))

    def test_zoom_and_search(self):
        page = self.open()
        page.click("#flame", 0.6, 4.5 * FLAME_ROW)
        self.assertEqual(page.text("#total"), "update: 292 ms, 77.9% of 375 ms")
        self.type_in("#search", "LOCK_")
        self.assertEqual(page.text("#matched"), "93.2% matches, 272 ms")
        self.assertEqual([self.flame_colour(0.6, row) for row in (4, 5)], ["faint", "blocked"])
        page.click("#unzoom")
        self.assertEqual(page.text("#matched"), "72.5% matches, 272 ms")
        for query, ns in (("/^(sort|select)$/", 51 * MS), ("[unsampled]", 16 * MS), ("s.rt", 0)):
            self.type_in("#search", query)
            self.assertShows("#matched", ns)
        self.type_in("#search", "/(/")
        self.assertIn("Invalid regular expression", page.text("#matched"))

    def test_a_cause_narrows_the_chosen_windows_to_its_own(self):
        page = self.open(chained(self).path)
        self.assertRegex(page.texts("#causes button")[0], (
            r"51.4% waiting for a lock in look_up_item \(catalogue.c:41\).*"
            r"held by thread indexer, running in rebuild_index \(index.c:88\)"))
        self.type_in("#mention", "/items")
        page.click("#causes button", text="rebuild_index")
        self.assertEqual(sorted(self.ids()), [1, 2])
        self.assertEqual(page.text("#total"), "look_up_item: 120 ms, 93.8% of 128 ms")
        page.click("#causes [aria-pressed=true]")
        self.assertEqual(sorted(self.ids()), [1, 2, 5])

    def test_a_chain_has_a_row_for_each_thread(self):
        page = self.open(chained(self).path, "--window", 5)
        self.assertEqual([[cell.strip() for cell in row[3:]] for row in self.rows("#steps")[1:]], [
            ["app 101", "waiting for a lock", "look_up_item (catalogue.c:41) < serve < main"],
            ["↳ held by indexer 109", "waiting for a lock", "log_change < indexer"],
            ["↳ held by flusher 110", "waiting for disk I/O on /var/shop/log", "flush < flusher"]])
        for track, function in enumerate(("look_up_item", "log_change", "flush")):
            page.click("#tracks", 0.6, 10 + track * TRACK)
            self.assertIn(function, page.texts("#stacks li")[:2])

    def test_a_queue_shows_what_its_thread_did_instead(self):
        made = Made(self)
        queue = Link("queue", resource=HOSTILE)
        made.steps(0, [waiting(ms * MS, queue, Link("cpu", f"main|{function}"))
                       for ms, function in ((2, "parse"), (9, "stall"), (1, "reply"))])
        page = self.open(made.finish().path, "--window", 1)
        self.assertEqual(self.column("#steps", "Where"), ["", "stall < main"])
        self.assertIn("<img src=x", self.column("#steps", "Cause")[0])
        page.click("#tracks", 0.6, 10 + TRACK)
        self.assertEqual(page.texts("#stacks li"), ["stall", "main"])

    def test_a_runtimes_own_frames_are_folded_until_asked_for(self):
        made = Made(self)
        made.steps(0, [Step("running", 2 * MS, "eval#runtime|total#user@cart.py:7|add#runtime"),
                       Step("running", MS, "collect#runtime")])
        page = self.open(made.finish().path, "--window", 1)
        self.assertEqual(self.column("#steps", "Where"), ["total (cart.py:7)"])
        page.click("#views button", text="Functions")
        self.assertCountEqual(self.column("#functions", "Function"), ["total", "collect"])
        page.click("#runtime")
        self.assertIn("eval", self.column("#functions", "Function"))

    def test_leaves_first_with_and_without_the_kernel(self):
        page = self.open()
        page.click("#views button", text="Leaves first")
        for leaf in ("schedule", "lock_row"):
            page.hover(page.point("#flame", 0.6, 1.5 * FLAME_ROW))
            self.assertEqual(page.texts("#tooltip > b"), [leaf])
            page.click("#kernel")

    def test_stacks_start_at_main_and_unnamed_frames_can_be_hidden(self):
        made = Made(self, "stripped.db")
        made.steps(0, [Step("running", 3 * MS, "_start|start_main|main|server+0x1f0|sort"),
                       Step("running", MS, "start_main|main|server+0x2a0|sort|server+0x30")])
        page = self.open(made.finish().path)
        page.click("#unnamed")
        page.click("#flame", 0.9, 3.5 * FLAME_ROW)
        self.assertEqual(page.text("#total"), "sort: 4.00 ms, 100.0% of 4.00 ms")

    def test_throttled_time_blames_no_bystander(self):
        page = self.open(throttled(self).path)
        self.assertIn("throttled: shop.service used its CPU quota of 20 ms per 100 ms",
                      page.text("#causes button"))
        page.click("#windows .row")
        self.assertIn("throttled for 79.5 ms: shop.service", page.text("#steps"))
        self.assertNotIn("bystander", page.text("#report"))

    def test_the_probes_cost_is_one_frame(self):
        page = self.open(probed(self).path)
        self.assertIn("probe overhead", page.text("#causes button"))
        page.click("#causes button")
        self.assertIn("60.0%", page.text("#matched"))
        page.press("Escape")
        page.click("#views button", text="Functions")
        self.assertCountEqual(self.column("#functions", "Function"),
                              ["[probe overhead]", "leaf", "main"])

    def test_the_top_says_what_the_figures_lack(self):
        made = Made(self, counting=1)
        made.steps(0, [Step("running", 10 * MS, SERVE + "work")], count=2**64 - 1)
        made.steps(0, [Step("blocked", 50 * MS, SERVE + "idle")], end="stop")
        made.steps(0, [Step("blocked", 900 * MS, SERVE + "idle")], end="abandoned")
        made.totals(detached_ns=250 * MS, notice="caution: two functions are one")
        page = self.open(made.finish().path)
        self.assertEqual([self.figures()[name] for name in ("max", "not in those", "blind, for --budget")],
                         ["10.0 ms", "1 abandoned and 1 still open", "25.0%"])
        self.assertRegex(page.text("#messages"), r"\ACaution: two functions are one")
        self.assertEqual(self.column("#windows", "Duration"), ["50.0 ms", "10.0 ms", "unknown"])
        self.assertEqual(self.column("#windows", "page-faults"), ["0", "unknown", "0"])
        self.assertShows("#total", 10 * MS)

    def test_a_capture_without_its_log_has_no_figures(self):
        made = ordinary(self)
        made.commit()
        page = self.open(shutil.copy(made.path, self.scratch / "copy.db"))
        self.assertEqual(self.figures(), {})
        self.assertRegex(page.text("#messages"), r"\AWarning: .* is incomplete.* has ended\.\Z")

    def test_each_rule_is_shown_apart(self):
        page = self.open(*(made.path for made in two_rules(self)))
        first, second = page.texts("#rules a")
        self.assertRegex(first, "api.*max 1.00 ms")
        self.assertRegex(second, "func:flush.*max 1.00 s")
        self.assertEqual(self.column("#windows", "Duration"), ["1.00 ms"])
        page.follow("#rules a", text="func:flush")
        self.assertEqual(page.texts("#rule"), ["--during func:flush"])
        self.assertEqual(self.column("#windows", "Duration"), ["1.00 s"])

    def test_sorting(self):
        page = self.open()
        self.assertEqual(self.ids(), [8, 7, 6, 5, 4, 3, 2, 1, 9])
        page.click("#windows .head button", text="Duration")
        self.assertEqual(self.ids(), [9, 1, 2, 3, 4, 5, 6, 7, 8])
        page.click("#windows .head button", text="Label")
        self.assertEqual(self.column("#windows", "Label"),
                         ["(no label)"] + ["SELECT"] * 6 + ["UPDATE"] * 2)

    def test_statements_of_one_shape_are_one_label(self):
        made = Made(self)
        for at in range(3):
            made.steps(at * SECOND, [Step("running", MS, SERVE + "select")],
                       f"SELECT a FROM t WHERE b = {at}")
        page = self.open(made.finish().path)
        page.click("#tables button", text="By label")
        self.assertEqual(self.column("#labels", "Label"), ["SELECT a FROM t WHERE b = ?"])
        self.assertEqual(self.column("#labels", "All seen"), ["3"])
        page.click("#labels .row")
        self.assertShows("#total", 3 * MS)

    def test_narrowing_by_label_and_text(self):
        page = self.open()
        page.click("#tables button", text="By label")
        self.assertEqual([row[:2] for row in self.rows("#labels")],
                         [["300 ms", "2"], ["75.0 ms", "6"]])
        page.click("#labels .row", text="SELECT")
        self.assertEqual(page.text("#chosen"), "6 of 9 kept windows")
        self.assertShows("#total", 75 * MS)
        page.click(".chip", text="SELECT")
        self.assertShows("#total", 375 * MS)
        for text in ("upd", "worker 103"):
            self.type_in("#mention", text)
            self.assertShows("#total", 300 * MS)

    def test_narrowing_by_duration(self):
        page = self.open()
        page.drag(page.point("#histogram", 0.84), page.point("#histogram", 0.99))
        self.assertShows("#total", 300 * MS)
        page.click("#histogram", 0.15)
        self.assertIn("No kept window matches", page.text("#total"))
        page.click("#clear")
        for field, text in (("#shortest", " 11 MS"), ("#longest", "12000us")):
            self.type_in(field, text)
            page.press("Enter")
        self.assertShows("#total", 23 * MS)
        page.type("12")
        page.press("Enter")
        self.assertIn("needs a unit", page.each("#longest", "it.validationMessage")[0])
        self.assertShows("#total", 23 * MS)

    @browsers_differ
    def test_keyboard_alone(self):
        page = self.open()
        self.tab_to("histogram")
        page.press("End")
        page.press("ArrowLeft", shift=True)
        page.press("Enter")
        self.assertShows("#total", 300 * MS)
        self.tab_to("scatter")
        page.press("ArrowRight", "ArrowRight")
        self.assertEqual(self.picked(), "8: 200 ms")
        self.tab_to("windows")
        page.press("ArrowDown", "Enter")
        self.assertEqual(self.picked(), "7: 100 ms")
        self.tab_to("steps")
        page.press("End", "Enter")
        self.assertEqual(page.texts("#stacks li")[0], "write")
        self.tab_to("flame")
        page.press(*["ArrowDown"] * 5, "ArrowLeft", "Enter")
        self.assertEqual(page.text("#announcer"), "write: 10.0 ms, 10.0% of all")
        page.press("Backspace")
        self.assertTrue(page.text("#total").startswith("update: 96.0 ms"))
        page.press("/", *"lock", "Enter")
        self.assertEqual(page.text("#announcer"), "lock_row: 86.0 ms, 86.0% of all")
        for total in (96 * MS, 100 * MS, 300 * MS, 375 * MS):
            page.press("Escape")
            self.assertShows("#total", total)

    def test_difference_from_the_baseline(self):
        page = self.open()
        page.click("#compare")
        self.assertIn("4 typical windows", page.text("#key"))
        self.type_in("#mention", "UPDATE")
        self.assertShows("#total", 148 * MS)
        self.assertEqual([self.flame_colour(*at) for at in ((0.005, 3), (0.5, 2), (0.5, 3))],
                         ["shared", "excess", "novel"])
        page.click("#views button", text="Functions")
        rows = {row[-1]: row[1:-1] for row in self.rows("#functions")}
        self.assertEqual(rows["lock_row"], ["+136 ms", "136 ms", "0 ns", "0 ns"])
        self.assertEqual(rows["parse"], ["+0 ns", "2.00 ms", "2.00 ms", "2.00 ms"])
        self.assertEqual(rows["cache_hit"], ["−1.00 ms", "0 ns", "1.00 ms", "0 ns"])

    def test_difference_leaves_out_the_early_part_of_a_wait(self):
        made = Made(self, "early.db", after=4 * MS)
        made.steps(0, [Step("unsampled", MS), Step("blocked", 20 * MS, LOCK)])
        made.steps(SECOND, [Step("blocked", 5 * MS, LOCK)], baseline=1)
        page = self.open(made.finish().path)
        page.click("#compare")
        page.hover(page.point("#flame", 0.5, 9))
        self.assertIn("slow 17.0 ms, typical 1.00 ms", page.text("#tooltip"))

    def test_other_events(self):
        page = self.open()
        self.tab_to("event")
        page.press("End")
        self.assertEqual(page.text("#total"), "50 page-faults, 50 samples")
        self.open(self.server.path, "--event", "page-faults")
        self.type_in("#search", "write")
        self.assertEqual(page.text("#matched"), "40.0% matches, 20 page-faults")
        # The file has no samples of the others.
        self.assertEqual(page.texts("#event:enabled"), [])

    def test_opens_on_the_window_that_was_asked_for(self):
        self.open(self.server.path, "--window", 7)
        self.assertEqual(self.picked(), "7: 100 ms")

    def test_wide_windows_share_samples_and_count_them_once(self):
        made = Made(self, "wide.db", scope="process")
        first = made.steps(0, [Step("blocked", 20 * MS)])
        second = made.steps(10 * MS, [Step("blocked", 30 * MS)], thread=(100, 104, "other"))
        made.steps(0, [Step("running", 16 * MS, "main|elsewhere")], thread=(200, 200, "peer"))
        made.run(0, Step("running", 20 * MS, "main|decode"), window=first, thread=HOLDER)
        made.run(20 * MS, Step("running", 4 * MS, "main|paint"), window=second, thread=HOLDER)
        page = self.open(made.finish().path)
        self.assertShows("#total", 40 * MS)
        page.click("#windows .row", text="other")
        self.assertShows("#total", 14 * MS)
        self.assertEqual(self.column("#steps", "Thread"), ["other 104", "holder 102"])

    def test_merged_captures(self):
        made = Made(self, "second.db", target="pid 300 (replica)")
        made.steps(0, [Step("running", 25 * MS, SERVE + "parse")], "SELECT")
        page = self.open(self.server.path, made.finish().path)
        self.assertIn("2 captures", page.text("#facts"))
        self.assertIn("replica", page.text("#target"))
        self.assertShows("#total", 400 * MS)
        self.tab_to("capture")
        page.press("End")
        self.assertEqual(self.ids(), [1])
        self.assertShows("#total", 25 * MS)

    def test_losses_notices_and_cut_stacks(self):
        self.assertEqual(self.open().texts(".warning"), [])
        made = Made(self, "lossy.db")
        made.steps(0, [Step("running", 6 * MS, "main|whole"), Step("running", 2 * MS, "|cut")],
                   end="timeout", lost_samples=1)
        made.totals(samples_lost=77, notice="CPU 3 is not covered")
        page = self.open(made.finish().path)
        for pattern in ("samples lost.*: 77", "CPU 3 is not covered", r"25(\.0)?%.*cut"):
            self.assertRegex(page.text("#messages"), pattern)
        self.assertEqual(self.column("#windows", "Note"), ["timeout, lost samples"])

    def test_empty_captures_say_why(self):
        made = Made(self, "silent.db")
        made.totals(trigger="uprobe:serve", opens=1)
        page = self.open(made.finish().path)
        self.assertRegex(page.text("#messages"), "uprobe:serve.*never fired")
        self.assertEqual(page.texts(".plot"), [])
        made = Made(self, "fast.db", slower_than=SECOND)
        made.totals(windows_too_fast=40, duration=MS)
        page = self.open(made.finish().path)
        self.assertIn("--slower-than", page.text("#messages"))
        self.assertEqual(page.each(".plot", "it.id"), ["histogram"])

    @browsers_differ
    def test_hostile_text_stays_text(self):
        markup = '</script><!--<img src=x onerror=alert(1)>"\'\\ &lt __proto__'
        thread = (1, 1, "<b>\x1b[2J\u202e")
        made = Made(self, "<i>.db", rule=markup, target=markup)
        made.totals(notice=markup, trigger=markup, opens=1, hits=1, matches=1)
        made.steps(0, [Step("blocked", MS, f"main|{markup}", thread)], markup, thread=thread)
        page = self.open(made.finish().path)
        page.click("#windows .row")
        page.click("#about summary")
        page.hover(page.point("#flame", 0.5, 3.5 * FLAME_ROW))
        for selector in ("#target", "#rule", "#picked-label", "#stacks li",
                         "#tooltip > b", "#windows .code", "#captures dd"):
            self.assertIn(markup, page.texts(selector), selector)
        self.assertIn(markup, page.text("#messages"))
        self.assertIn("</script>", page.text("#causes"))
        self.assertRegex(page.text("#picked-facts"), r"^<b>\\x1b\[2J\\x")
        self.assertEqual(page.evaluate("document.querySelectorAll('img').length"), 0)
        self.assertNotIn("onerror", self.path.read_text())

    @browsers_differ
    def test_policy_forbids_requests_and_other_scripts(self):
        page = self.open()
        for attempt in ("fetch('data:,')", "document.body.innerHTML = '<b>'",
                        "document.head.append(Object.assign("
                        "document.createElement('script'), {text: '1'}))"):
            self.assertEqual(page.evaluate(f"(async () => {{ await ({attempt}) }})()"
                                           ".catch(error => error.name)"), "TypeError")
        self.open()

    @browsers_differ
    def test_cut_file_says_so(self):
        page = self.open()
        self.path.write_text(self.path.read_text()[:-200])
        page.open(self.path)
        self.assertIn("may be cut short", page.text("#loading"))
        self.open()

    @browsers_differ
    def test_narrow_screen_needs_no_sideways_scrolling(self):
        page = self.open(size=(420, 800))
        page.click("#windows .row", 0.1)
        self.assertEqual(self.picked(), "8: 200 ms")
        self.assertLessEqual(page.evaluate("document.documentElement.scrollWidth"), 420)

    def test_a_million_samples(self):
        page = self.open(generated(self, windows=10_000, stacks=20_000).path)
        self.assertEqual(page.text("#chosen"), "10,000 kept windows")
        self.assertEqual(page.texts("#sampled"), [])
        self.assertIn("1,000,000 samples", page.text("#total"))
        self.assertLess(page.evaluate("document.querySelectorAll('*').length"), 1000)
        page.click("#windows .row")
        page.press("End", "Enter")
        self.assertIn(", 100 samples", page.text("#total"))
        self.assertShows("#total", nanoseconds(page.text("#picked")))


class ViewsInChromium(Views, InChromium, PageCase):
    @needs("root", "btf")
    def test_recording_of_postgres(self):
        server = self.postgres()
        recording = self.record("-p", server.pid, "--on", "usdt:postgresql:query__start",
                                "--off", "usdt:postgresql:query__done", "--label", "str(arg0)")
        server.query("SELECT pg_sleep(0.2)", "SELECT count(*) FROM generate_series(1, 300000)")
        capture = recording.stop()
        page = self.open(capture.path)
        self.assertShows("#total", sum(capture.json()["time_ns"].values()))
        self.type_in("#search", "/^pg_sleep$/")
        self.assertShows("#matched", capture.folded().weight("pg_sleep"))
        page.click("#windows .row", text="pg_sleep")
        self.assertIn("pg_sleep", page.texts("#stacks li"))


class ViewsInFirefox(Views, InFirefox, PageCase):
    pass
