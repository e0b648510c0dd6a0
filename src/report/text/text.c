/* The report for a terminal: how many windows, how slow, and why. */
#include <errno.h>
#include <string.h>

#include "report/format.h"
#include "report/common/notes.h"
#include "report/text/screen.h"

#define NOTICES 12

static void print_source(const struct screen *screen)
{
	const struct model *model = screen->model;
	const struct model_capture *first = model->captures.items;
	const struct model_capture *earliest = first;
	bool one_command = true;
	bool one_target = true;

	vec_for_each(capture, &model->captures) {
		one_command &= !strcmp(capture->command, first->command);
		one_target &= !strcmp(capture->target, first->target);
		if (capture->started_realtime < earliest->started_realtime)
			earliest = capture;
	}

	const char *slash = strrchr(first->path, '/');
	auto_free char *name = model->captures.count == 1
				       ? xstrdup(slash ? slash + 1 : first->path)
				       : xasprintf("%zu captures", model->captures.count);
	auto_free char *length =
		is_unwritten(model)
			? xstrdup("")
			: xasprintf("%s of ", format_duration(screen->rule->duration_ns).text);

	screen_wrap(screen, 0, 2, "%s: %s%s, from %.10s %.8s UTC", name, length,
		    one_target ? first->target : "several targets", earliest->started,
		    earliest->started + 11);
	if (!one_command)
		screen_wrap(screen, 0, 4, "  %s, with options that differ", screen->rule->triggers);
	else if (*first->command)
		screen_wrap(screen, 0, 4, "  %s", first->command);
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
	const struct counters *counters = &screen->model->counters;
	const uint64_t seen = counters_windows_seen(counters);
	char others[256] = "";

	for (size_t i = 0, used = 0; i < ARRAY_SIZE(outcomes); i++)
		if (counters->value[outcomes[i].counter])
			used += snprintf(others + used, sizeof(others) - used, ", %s %s",
					 grouped(counters->value[outcomes[i].counter]).text,
					 outcomes[i].words);
	screen_heading(screen, "%s window%s: %s kept%s", grouped(seen).text, plural(seen),
		       grouped(counters->value[COUNTER_WINDOWS_KEPT]).text, others);
}

static void print_percentiles(const struct screen *screen)
{
	const struct model_rule *rule = screen->rule;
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
	if (blind_time(rule))
		screen_wrap(screen, 0, 9,
			    "  blind: %s of the time (%s), while --budget had the probes off",
			    percentage(blind_time(rule), rule->duration_ns).text,
			    format_duration(blind_time(rule)).text);
}

static void print_states(const struct screen *screen)
{
	const struct model *model = screen->model;
	const struct pg_times times = model->totals.merged_times;
	const uint64_t total = times_total(&times);

	if (!total)
		return;
	fputs(model->one_window ? "" : "  kept: ", screen->out);
	for (enum state state = 0; state < STATE_COUNT; state++) {
		fputs(state || model->one_window ? "  " : " ", screen->out);
		screen_ink(screen, state_ink(state));
		fputs(state_name(state), screen->out);
		screen_ink(screen, INK_PLAIN);
		fprintf(screen->out, " %s", percentage(time_in_state(&times, state), total).text);
	}
	fputc('\n', screen->out);
}

static void print_why_empty(const struct screen *screen)
{
	auto_free char *reason = why_empty(screen->model);

	if (!reason)
		return;
	screen_heading(screen, "No window was kept");
	screen_wrap(screen, 0, 2, "  %s", reason);
}

/* The first of a group of notes follows a blank line. */
static void print_note(const struct screen *screen, size_t *printed, enum gravity gravity,
		       const char *text)
{
	const char *lead = note_lead(gravity);

	if (!(*printed)++)
		fputc('\n', screen->out);
	screen_ink(screen, gravity == NOTE_REMARK ? INK_STRONG : INK_WARNING);
	fputs(lead, screen->out);
	screen_ink(screen, INK_PLAIN);
	screen_wrap(screen, strlen(lead), 2, " %s", text);
}

static void print_cautions(const struct screen *screen, const struct notes *notes)
{
	size_t printed = 0;

	vec_for_each(note, &notes->list)
		if (note->gravity == NOTE_CAUTION)
			print_note(screen, &printed, note->gravity, note->text);
}

static void print_warnings(const struct screen *screen, const struct notes *notes)
{
	size_t printed = 0;
	size_t notices = 0;

	vec_for_each(note, &notes->list)
		if (note->gravity != NOTE_CAUTION)
			print_note(screen, &printed, note->gravity, note->text);
	vec_for_each(notice, &screen->model->notices)
		if (!is_caution(*notice) && ++notices <= NOTICES)
			print_note(screen, &printed, NOTE_REMARK, *notice);
	if (notices > NOTICES) {
		auto_free char *rest =
			xasprintf("%zu more notices are in '--format json'.", notices - NOTICES);

		print_note(screen, &printed, NOTE_REMARK, rest);
	}
}

static int print_rule(const struct screen *screen, struct error *error)
{
	const struct model *model = screen->model;
	auto_with(notes_free) struct notes notes = notes_of(model);
	int status = 0;

	print_source(screen);
	if (model->one_window) {
		print_window_heading(screen);
		print_states(screen);
		print_cautions(screen, &notes);
		print_timeline(screen);
		print_causes(screen);
	} else if (!is_unwritten(model)) {
		print_outcomes(screen);
		print_percentiles(screen);
		print_states(screen);
		print_cautions(screen, &notes);
		print_why_empty(screen);
		print_causes(screen);
		print_baseline(screen);
		print_windows(screen);
		status = print_labels(screen, error);
	}
	print_warnings(screen, &notes);
	return status;
}

int text_write(const struct model *models, size_t count, const struct report_request *request,
	       FILE *out, struct error *error)
{
	int status = 0;

	if (count > 1)
		fprintf(out, "The captures are of %zu rules, each shown apart; --rule picks one.\n",
			count);
	for (size_t i = 0; !status && i < count; i++) {
		const struct screen screen = {&models[i], only_rule(&models[i]), out,
					      request->colour};

		if (!screen.rule)
			return error_set(
				error, -ESTALE,
				"there is no capture, or one was replaced while it was read");
		if (count > 1)
			screen_heading(&screen, "== Rule %zu of %zu: %s", i + 1, count,
				       rule_title(screen.rule));
		status = print_rule(&screen, error);
	}
	return status;
}
