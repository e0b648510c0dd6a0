/* The report for a terminal: how many windows, how slow, and why. */
#include <errno.h>
#include <string.h>

#include "report/common/notes.h"
#include "report/common/words.h"
#include "report/format.h"
#include "report/text/before.h"
#include "report/text/causes.h"
#include "report/text/changes.h"
#include "report/text/timeline.h"
#include "report/text/windows.h"

#define NOTICES 12

static char *time_in_words(const struct selection *selection)
{
	const struct report_range covered = covered_range(selection);
	const uint64_t started = earliest_capture(selection)->started_realtime;

	if (selection->filter.range.to && !covered.to)
		return range_in_words(selection->filter.range.from, selection->filter.range.to);
	if (selection->filter.range.to || selection->captures.count > 1)
		return range_in_words(covered.from, covered.to);
	return xasprintf("from %s %s %s", format_date(started).text, format_time(started).text,
			 format_zone(started).text);
}

static void print_source(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_capture *first = selection->captures.items;
	const struct report_rule *rule = only_rule(selection);
	bool one_command = true;
	bool one_target = true;
	bool is_live = false;

	vec_for_each(capture, &selection->captures) {
		one_command &= !strcmp(capture->command, first->command);
		one_target &= !strcmp(capture->target, first->target);
		is_live |= capture->is_live;
	}

	const char *slash = strrchr(first->path, '/');
	auto_free char *name = selection->captures.count == 1
				       ? xstrdup(slash ? slash + 1 : first->path)
				       : xasprintf("%zu captures", selection->captures.count);
	auto_free char *length =
		is_unwritten(selection) || !rule->duration_ns
			? xstrdup("")
			: xasprintf("%s of ", length_in_words(rule->duration_ns).text);
	auto_free char *time = time_in_words(selection);
	auto_free char *filters = filters_in_words(selection);

	screen_wrap(screen, 0, 2, "%s: %s%s, %s%s", name, length,
		    one_target ? first->target : "several targets", time,
		    is_live ? ", still recording" : "");
	if (!one_command)
		screen_wrap(screen, 0, 4, "  %s, with options that differ", rule->triggers);
	else if (*first->command)
		screen_wrap(screen, 0, 4, "  %s", first->command);
	if (*filters)
		screen_wrap(screen, 0, 4, "  only windows %s", filters);
}

/* A threshold that was given shows in the rule itself. */
static char *threshold_in_words(const struct selection *selection)
{
	const struct report_capture *latest = selection->captures.items;

	vec_for_each(capture, &selection->captures)
		if (capture->started_realtime > latest->started_realtime)
			latest = capture;
	if (selection->filter.slower_than_ns > latest->slower_than_ns)
		return xasprintf(", over %s",
				 format_duration(selection->filter.slower_than_ns).text);
	/* An automatic one is known only as it stood at the end. */
	if (!latest->auto_threshold || selection->filter.range.to || selection->filter.label)
		return xstrdup("");
	return xasprintf(", over %s", format_duration(latest->slower_than_ns).text);
}

static void print_outcomes(const struct screen *screen)
{
	static const struct {
		enum counter counter;
		const char *words;
	} outcomes[] = {
		{COUNTER_WINDOWS_TOO_FAST, "too fast"},
		{COUNTER_WINDOWS_OVER_LIMIT, "over the limit"},
		{COUNTER_WINDOWS_OVER_BUDGET, "over budget"},
		{COUNTER_WINDOWS_LOST, "lost"},
	};
	const struct counters *counters = &screen->selection->counters;
	const uint64_t seen = counters_windows_seen(counters);
	char others[256] = "";

	for (size_t i = 0, used = 0; i < ARRAY_SIZE(outcomes); i++)
		if (counters->value[outcomes[i].counter])
			used += snprintf(others + used, sizeof(others) - used, ", %s %s",
					 grouped(counters->value[outcomes[i].counter]).text,
					 !i && screen->selection->precision.hides_outcomes
						 ? "others"
						 : outcomes[i].words);

	auto_free char *listeners = listeners_in_words(screen->selection, false);
	auto_free char *threshold = threshold_in_words(screen->selection);

	screen_heading(screen, "%s %s%s%s: %s kept%s%s", grouped(seen).text,
		       is_of_requests(screen->selection) ? "request" : "window", plural(seen),
		       listeners, grouped(counters->value[COUNTER_WINDOWS_KEPT]).text, threshold,
		       others);
}

static void print_percentiles(const struct screen *screen)
{
	const struct report_rule *rule = only_rule(screen->selection);
	const struct histogram *histogram = &rule->histogram;
	auto_free char *excluded = exclusions_in_words(rule);

	if (histogram_count(histogram)) {
		if (excluded)
			screen_wrap(screen, 0, 4, "  all but %s:", excluded);
		screen_wrap(screen, 0, 2, "  %-6s p50 %s   p99 %s   p99.9 %s   max %s",
			    excluded ? "" : "all:",
			    format_duration(histogram_percentile(histogram, 0.5)).text,
			    format_duration(histogram_percentile(histogram, 0.99)).text,
			    format_duration(histogram_percentile(histogram, 0.999)).text,
			    format_duration(histogram->max_ns).text);
	}
	if (screen->selection->precision.edge_ns)
		screen_wrap(
			screen, 0, 9,
			"         (windows not kept are counted to within %s of the range's ends)",
			format_duration(screen->selection->precision.edge_ns).text);
	if (blind_time(rule))
		screen_wrap(screen, 0, 9,
			    "  blind: %s of the time (%s), while --budget had the probes off",
			    percentage(blind_time(rule), rule->duration_ns).text,
			    format_duration(blind_time(rule)).text);
}

static void print_states(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct pg_times times = selection->totals.merged_times;
	const uint64_t total = times_total(&times);

	if (!total)
		return;
	fputs(selection->one_window ? "" : "  kept: ", screen->out);
	for (enum thread_state state = 0; state < STATE_COUNT; state++) {
		fputs(state || selection->one_window ? "  " : " ", screen->out);
		screen_style(screen, state_style(state));
		fputs(state_name(state), screen->out);
		screen_style(screen, STYLE_PLAIN);
		fprintf(screen->out, " %s", percentage(time_in_state(&times, state), total).text);
	}
	fputc('\n', screen->out);
}

static void print_why_empty(const struct screen *screen)
{
	auto_free char *reason = why_empty(screen->selection);

	if (!reason)
		return;
	screen_heading(screen, "No window was kept");
	screen_wrap(screen, 0, 2, "  %s", reason);
}

/* The first of a group of notes follows a blank line. */
static void print_note(const struct screen *screen, size_t *printed, enum note_severity severity,
		       const char *text)
{
	const char *lead = note_lead(severity);

	if (!(*printed)++)
		fputc('\n', screen->out);
	screen_style(screen, severity == NOTE_REMARK ? STYLE_STRONG : STYLE_WARNING);
	fputs(lead, screen->out);
	screen_style(screen, STYLE_PLAIN);
	screen_wrap(screen, strlen(lead), 2, " %s", text);
}

static void print_cautions(const struct screen *screen, const struct notes *notes)
{
	size_t printed = 0;

	vec_for_each(note, &notes->list)
		if (note->severity == NOTE_CAUTION)
			print_note(screen, &printed, note->severity, note->text);
}

static void print_warnings(const struct screen *screen, const struct notes *notes)
{
	size_t printed = 0;
	size_t notices = 0;

	vec_for_each(note, &notes->list)
		if (note->severity != NOTE_CAUTION)
			print_note(screen, &printed, note->severity, note->text);
	vec_for_each(notice, &screen->selection->notices)
		if (!is_caution(*notice) && ++notices <= NOTICES)
			print_note(screen, &printed, NOTE_REMARK, *notice);
	if (notices > NOTICES) {
		auto_free char *rest =
			xasprintf("%zu more notices are in '--format json'.", notices - NOTICES);

		print_note(screen, &printed, NOTE_REMARK, rest);
	}
}

/* COMPARISON may be NULL. */
static int print_rule(const struct screen *screen, const struct report_comparison *comparison,
		      struct error *error)
{
	const struct selection *selection = screen->selection;
	auto_with(notes_free) struct notes notes = notes_of(selection);
	int status = 0;

	if (selection->omissions && selection->omissions->uncovered) {
		screen_wrap(screen, 0, 2, "%s", selection->omissions->uncovered);
		print_warnings(screen, &notes);
		return 0;
	}
	print_source(screen);
	if (comparison)
		print_changes(screen, comparison);
	if (selection->one_window) {
		print_window_heading(screen);
		print_states(screen);
		print_cautions(screen, &notes);
		print_timeline(screen);
		if (!selection->totals.merged_timed || selection->event != NO_INDEX)
			print_causes(screen);
		print_other_events(screen);
	} else if (!is_unwritten(selection)) {
		print_outcomes(screen);
		print_percentiles(screen);
		print_states(screen);
		print_cautions(screen, &notes);
		print_why_empty(screen);
		print_causes(screen);
		print_other_events(screen);
		print_baseline(screen);
		print_windows(screen);
		status = print_labels(screen, error);
	}
	status = status ?: print_before(screen, error);
	print_warnings(screen, &notes);
	return status;
}

/* Of a daemon's many rules, most have nothing to say of a few minutes, or of one label. */
static bool is_quiet(const struct selection *selection)
{
	auto_with(notes_free) struct notes notes = notes_of(selection);

	return (selection->filter.range.to || selection->filter.label) &&
	       !counters_windows_seen(&selection->counters) && !notes.list.count &&
	       !selection->notices.count;
}

/* Names the quiet rules, unless all are. Returns how many it named. */
static size_t print_rules(const struct report *report, FILE *out)
{
	const struct screen screen = {report->selections, out, false};
	auto_free char *names = xstrdup("");
	size_t quiet = 0;

	for (size_t i = 0; i < report->count; i++) {
		if (!is_quiet(&report->selections[i]))
			continue;

		auto_free char *before = names;

		names = xasprintf("%s%s%s", before, quiet++ ? ", " : "",
				  rule_title(only_rule(&report->selections[i])));
	}
	fprintf(out, "The captures are of %zu rules, each shown apart; --rule picks one.\n",
		report->count);
	if (!quiet || quiet == report->count)
		return 0;
	screen_wrap(&screen, 0, 2, "These saw no such window: %s.", names);
	return quiet;
}

static int text_write(const struct report *report, FILE *out, struct error *error)
{
	const size_t count = report->count;
	int status = 0;

	for (size_t i = 0; i < count; i++)
		if (!only_rule(&report->selections[i]))
			return error_set(
				error, -ESTALE,
				"there is no capture, or one was replaced while it was read");

	const size_t quiet = count > 1 ? print_rules(report, out) : 0;

	for (size_t i = 0, shown = 0; !status && i < count; i++) {
		const struct screen screen = {&report->selections[i], out, report->request->colour};

		if (quiet && is_quiet(screen.selection))
			continue;
		if (count > 1)
			screen_heading(&screen, "== Rule %zu of %zu: %s", ++shown, count - quiet,
				       rule_title(only_rule(screen.selection)));
		status = print_rule(&screen, report->comparisons ? &report->comparisons[i] : NULL,
				    error);
	}
	return status;
}

const struct report_format text_format = {
	.name = "text",
	.extensions = ".txt ",
	.help = "how many windows, how slow, and where their time went",
	.rules_apart = true,
	.write = text_write,
};
