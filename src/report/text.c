/* The report for a terminal: how many windows, how slow, and why. */
#include <string.h>

#include "report/formats.h"
#include "report/notes.h"
#include "report/screen.h"

#define NOTICES 12

static void print_source(const struct screen *screen)
{
	const struct model *model = screen->model;
	const struct model_capture *first = model->captures.items;
	const struct model_capture *earliest = first;
	uint64_t duration_ns = 0;
	bool one_rule = true;

	vec_for_each(capture, &model->captures) {
		duration_ns += capture->duration_ns;
		one_rule &= !strcmp(capture->rule, first->rule);
		if (capture->started_realtime < earliest->started_realtime)
			earliest = capture;
	}

	const char *slash = strrchr(first->path, '/');
	auto_free char *name = model->captures.count == 1
				       ? xstrdup(slash ? slash + 1 : first->path)
				       : xasprintf("%zu captures", model->captures.count);

	screen_wrap(screen, 0, 2, "%s: %s of %s, from %.10s %.8s UTC", name,
		    format_duration(duration_ns).text, one_rule ? first->target : "several rules",
		    earliest->started, earliest->started + 11);
	if (one_rule && *first->rule)
		screen_wrap(screen, 0, 4, "  %s", first->rule);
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
	const struct histogram *histogram = &screen->model->histogram;

	if (histogram_count(histogram))
		screen_wrap(screen, 0, 2, "  all:   p50 %s   p99 %s   p99.9 %s   max %s",
			    format_duration(histogram_percentile(histogram, 0.5)).text,
			    format_duration(histogram_percentile(histogram, 0.99)).text,
			    format_duration(histogram_percentile(histogram, 0.999)).text,
			    format_duration(histogram->max_ns).text);
}

static void print_states(const struct screen *screen)
{
	const struct model *model = screen->model;
	struct pg_times times = {0};

	vec_for_each(window, &model->windows)
		if (model_merges(model, window))
			model_add_times(&times, window);

	const uint64_t total = times.running + times.runnable + times.blocked + times.unsampled;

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

	screen_heading(screen, "No window was kept");
	screen_wrap(screen, 0, 2, "  %s", reason);
}

static void print_note(const struct screen *screen, bool is_warning, const char *text)
{
	const char *lead = note_lead(is_warning);

	screen_ink(screen, is_warning ? INK_WARNING : INK_STRONG);
	fputs(lead, screen->out);
	screen_ink(screen, INK_PLAIN);
	screen_wrap(screen, strlen(lead), 2, " %s", text);
}

static void print_warnings(const struct screen *screen)
{
	const struct model *model = screen->model;
	auto_with(notes_free) struct notes notes = notes_of(model);

	if (notes.list.count || model->notices.count)
		fputc('\n', screen->out);
	vec_for_each(note, &notes.list)
		print_note(screen, note->is_warning, note->text);
	for (size_t i = 0; i < model->notices.count && i < NOTICES; i++)
		print_note(screen, false, model->notices.items[i]);
	if (model->notices.count > NOTICES) {
		auto_free char *rest = xasprintf("%zu more notices are in '--format json'.",
						 model->notices.count - NOTICES);

		print_note(screen, false, rest);
	}
}

int text_write(const struct model *model, const struct report_request *request, FILE *out,
	       struct error *error)
{
	const struct screen screen = {model, out, request->colour};

	(void)error;
	if (model->captures.count)
		print_source(&screen);
	if (model->one_window) {
		print_window_heading(&screen);
		print_states(&screen);
		print_timeline(&screen);
		print_causes(&screen);
	} else {
		print_outcomes(&screen);
		print_percentiles(&screen);
		print_states(&screen);
		if (!model->kept_count)
			print_why_empty(&screen);
		print_causes(&screen);
		print_baseline(&screen);
		print_windows(&screen);
		print_labels(&screen);
	}
	print_warnings(&screen);
	return 0;
}
