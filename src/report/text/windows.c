#include "report/text/windows.h"

#include <string.h>

#include "base/text.h"
#include "capture/schema.h"
#include "report/common/words.h"
#include "report/load/labels.h"

#define EXCLUDED_SHOWN 3
#define LABELS_SHOWN 5
#define MOSTLY_COLUMNS 14

/* The state that took the longest, in a cell of its own colour. */
static void print_mostly(const struct screen *screen, const struct pg_times *times)
{
	const uint64_t total = times_total(times);
	enum thread_state most = STATE_RUNNING;

	for (enum thread_state state = 0; state < STATE_COUNT; state++)
		if (time_in_state(times, state) > time_in_state(times, most))
			most = state;

	auto_free char *words =
		total ? xasprintf("%s %.0f%%", state_name(most),
				  100.0 * (double)time_in_state(times, most) / (double)total)
		      : xstrdup("-");

	screen_style(screen, state_style(most));
	screen_cell(screen, words, MOSTLY_COLUMNS);
	screen_style(screen, STYLE_PLAIN);
}

static char *counts_in_words(const struct selection *selection, const struct report_window *window)
{
	char *words = xstrdup("");

	for (uint32_t i = 0; i < window->count_count; i++) {
		const struct report_count *count = &window->counts[i];
		const char *name = selection->count_names.items[count->name];
		auto_free char *before = words;
		const char *comma = *before ? ", " : "";

		words = count->value == PG_COUNT_UNKNOWN
				? xasprintf("%s%s%s unknown (" UNKNOWN_COUNT_REASON ")", before,
					    comma, name)
				: xasprintf("%s%s%s %s", before, comma, grouped(count->value).text,
					    name);
	}
	return words;
}

/* On one line: a query's layout would take the room of its words. */
static char *label_in_words(const char *raw)
{
	auto_free char *flat = xstrdup(raw);
	size_t used = 0;

	for (const char *at = flat; *at; at++) {
		if (!strchr(" \t\r\n", *at))
			flat[used++] = *at;
		else if (used && flat[used - 1] != ' ')
			flat[used++] = ' ';
	}
	flat[used] = '\0';
	return text_escape(used ? flat : "\"\"", NULL);
}

static char *thread_in_words(const struct selection *selection, const struct report_window *window)
{
	const struct report_thread *thread = &window->thread;
	auto_free char *comm = text_fit(comm_of(selection, window->thread), 15);

	return thread->pid || window->scope == PG_SCOPE_THREAD
		       ? xasprintf("%s/%u", comm, thread->tid)
		       : xstrdup("[manual]");
}

/* What is unusual about WINDOW, and its counts. */
static char *remarks_on(const struct selection *selection, const struct report_window *window)
{
	static const char *const ends[] = {
		[PG_END_CLOSE] = "",
		[PG_END_TIMEOUT] = ", still open at --timeout",
		[PG_END_EXIT] = ", ended by its thread's exit",
		[PG_END_STOP] = ", still open when recording stopped",
		[PG_END_ABANDONED] = "",
	};
	auto_free char *counts = counts_in_words(selection, window);
	auto_free char *outcome = outcome_in_words(window);
	const bool merged = selection->captures.count > 1;
	auto_free char *all =
		xasprintf("%s%s%s%s%s%s%s%s", *outcome ? ", " : "", outcome, *counts ? ", " : "",
			  counts, ends[window->end], window->lost_samples ? ", lost samples" : "",
			  merged ? ", in " : "",
			  merged ? selection->captures.items[window->capture].path : "");

	return xstrdup(*all ? all + 2 : "");
}

static void print_ranking(const struct screen *screen, const struct report_window *windows,
			  size_t count)
{
	const struct selection *selection = screen->selection;
	size_t thread_columns = strlen("THREAD");
	int id_columns = 4;
	bool labelled = false;

	for (size_t i = 0; i < count; i++) {
		auto_free char *thread = thread_in_words(selection, &windows[i]);
		const int digits = snprintf(NULL, 0, "  %ld", windows[i].id);

		thread_columns =
			text_width(thread) > thread_columns ? text_width(thread) : thread_columns;
		id_columns = digits > id_columns ? digits : id_columns;
		labelled |= windows[i].raw_label != NULL;
	}
	fprintf(screen->out, "%*s %9s  %-*s %-*s%s\n", id_columns, "ID", "DURATION", MOSTLY_COLUMNS,
		"MOSTLY", labelled ? (int)thread_columns : 0, "THREAD", labelled ? "  LABEL" : "");

	const size_t used = id_columns + 12 + MOSTLY_COLUMNS + 1 + thread_columns + 2;

	for (size_t i = 0; i < count; i++) {
		const struct report_window *window = &windows[i];
		const bool abandoned = window->end == PG_END_ABANDONED;
		auto_free char *thread = thread_in_words(selection, window);
		auto_free char *remarks = remarks_on(selection, window);
		auto_free char *label =
			window->raw_label ? label_in_words(window->raw_label) : NULL;
		const bool remarks_fit = !labelled && used + text_width(remarks) <= SCREEN_COLUMNS;
		const char *beside = remarks_fit ? remarks : "";
		auto_free char *tail = text_fit(label ?: beside, SCREEN_COLUMNS - used);

		fprintf(screen->out, "%*ld %9s  ", id_columns, window->id,
			abandoned ? "unknown" : format_duration(window->duration_ns).text);
		print_mostly(screen, abandoned ? &(struct pg_times){0} : &window->times);
		fputc(' ', screen->out);
		screen_cell(screen, thread, *tail ? thread_columns + 2 : text_width(thread));
		fprintf(screen->out, "%s\n", tail);
		if (*remarks && !remarks_fit)
			screen_wrap(screen, 0, id_columns + 3, "%*s%s", id_columns + 3, "",
				    remarks);
	}
}

static void print_excluded(const struct screen *screen, enum exclusion exclusion,
			   const char *before, const char *after)
{
	const struct report_ranking *ranking = &screen->selection->totals.rankings[exclusion];

	if (!ranking->count)
		return;
	screen_heading(screen, "%s %swindow%s%s, so not counted above",
		       grouped(ranking->candidates).text, before, plural(ranking->candidates),
		       after);
	print_ranking(screen, ranking->longest,
		      ranking->count < EXCLUDED_SHOWN ? ranking->count : EXCLUDED_SHOWN);
}

void print_windows(const struct screen *screen)
{
	const struct report_ranking *slowest = &screen->selection->totals.rankings[EXCLUDED_NOT];

	if (slowest->count) {
		screen_heading(screen, "Slowest windows (--window ID shows one as a timeline)");
		print_ranking(screen, slowest->longest, slowest->count);
	}
	print_excluded(screen, EXCLUDED_STILL_OPEN, "", " still open: idle until the end");
	print_excluded(screen, EXCLUDED_ABANDONED, "abandoned ", ": no close was seen");
}

int print_labels(const struct screen *screen, struct error *error)
{
	auto_with(labels_free) struct labels labels = {0};
	const int status = screen->selection->totals.merged_labelled
				   ? labels_of(screen->selection, &labels, error)
				   : 0;
	const size_t count = labels.list.count;

	if (status || !count)
		return status;
	if (labels.is_part)
		screen_heading(screen, "By label (%d of the heaviest, of over %s)", LABELS_SHOWN,
			       grouped(MAX_LABEL_SUMS).text);
	else if (count > LABELS_SHOWN)
		screen_heading(screen, "By label (the first %d of %s)", LABELS_SHOWN,
			       grouped(count).text);
	else
		screen_heading(screen, "By label");
	fprintf(screen->out, "%9s %8s %8s  %-*s LABEL\n", "WINDOWS", "TOTAL", "MAX", MOSTLY_COLUMNS,
		"MOSTLY");
	for (size_t i = 0; i < count && i < LABELS_SHOWN; i++) {
		const struct label_sum *sum = &labels.list.items[i];
		auto_free char *label = label_in_words(sum->raw);
		auto_free char *shown = text_fit(label, SCREEN_COLUMNS - 30 - MOSTLY_COLUMNS);

		fprintf(screen->out, "%9s %8s %8s  ", grouped(sum->windows).text,
			format_duration(sum->total_ns).text, format_duration(sum->max_ns).text);
		print_mostly(screen, &sum->times);
		fprintf(screen->out, " %s\n", shown);
	}
	return 0;
}

void print_window_heading(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_window *window = selection->windows.items;
	auto_free char *thread = thread_in_words(selection, window);
	auto_free char *remarks = remarks_on(selection, window);

	screen_heading(screen, "Window %ld: %s in %s, opened %s %s recording began", window->id,
		       window->end == PG_END_ABANDONED ? "abandoned"
						       : format_duration(window->duration_ns).text,
		       thread, format_duration((uint64_t)llabs(window->start)).text,
		       window->start < 0 ? "before" : "after");
	if (window->raw_label) {
		auto_free char *label = label_in_words(window->raw_label);

		screen_wrap(screen, 0, 4, "  label: %s", label);
	}
	if (window->scope != PG_SCOPE_THREAD)
		screen_wrap(screen, 0, 4, "  scope: %s", capture_scope_name(window->scope));
	if (window->end == PG_END_ABANDONED)
		screen_wrap(screen, 0, 4,
			    "  its close was never seen, so its true end is unknown: what follows "
			    "may run on past it");
	if (*remarks)
		screen_wrap(screen, 0, 4, "  %s", remarks);
}
