#include "report/text/windows.h"

#include <string.h>

#include "base/text.h"
#include "capture/schema.h"
#include "model/label_tally.h"
#include "report/common/words.h"
#include "report/load/label_rows.h"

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

static void print_main_reason(const struct screen *screen, const struct report_window *window)
{
	auto_free char *words = window->main_reason_ns
					? xasprintf("%s %.0f%%", reason_name(window->main_reason),
						    100.0 * (double)window->main_reason_ns /
							    (double)window->duration_ns)
					: xstrdup("-");

	screen_cell(screen, words, MOSTLY_COLUMNS);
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

char *label_in_words(const char *raw)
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

char *remarks_on(const struct selection *selection, const struct report_window *window)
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
	auto_free char *all =
		xasprintf("%s%s%s%s%s%s", *outcome ? ", " : "", outcome, *counts ? ", " : "",
			  counts, ends[window->end], window->lost_samples ? ", lost samples" : "");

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
		auto_free char *tail = text_fit(label ?: "", SCREEN_COLUMNS - used);
		auto_free char *opening = opening_in_words(selection, window);

		fprintf(screen->out, "%*ld %9s  ", id_columns, window->id,
			abandoned ? "unknown" : format_duration(window->duration_ns).text);
		print_main_reason(screen, window);
		fputc(' ', screen->out);
		screen_cell(screen, thread, *tail ? thread_columns + 2 : text_width(thread));
		fprintf(screen->out, "%s\n", tail);
		screen_wrap(screen, 0, id_columns + 3, "%*sat %s, uid %s%s%s", id_columns + 3, "",
			    opening, uid_of(selection, window).text, *remarks ? ", " : "", remarks);
		if (selection->totals.spans_cgroups && window->cgroup != NO_INDEX)
			screen_wrap(screen, 0, id_columns + 3, "%*scgroup %s", id_columns + 3, "",
				    selection->resources.items[window->cgroup].text);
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
		screen_heading(screen, "Slowest windows (--window %s shows one as a timeline)",
			       screen->selection->captures.count > 1 ||
					       screen->selection->filter.range.to
				       ? "UID"
				       : "ID");
		print_ranking(screen, slowest->longest, slowest->count);
	}
	print_excluded(screen, EXCLUDED_STILL_OPEN, "", " still open: idle until the end");
	print_excluded(screen, EXCLUDED_ABANDONED, "abandoned ", ": no close was seen");
}

static char *slow_against_seen(const struct selection *selection, const struct label_row *row)
{
	const uint64_t *counts = selection->counters.value;
	/* If slow ones were left out, the rest of those seen were not all fast. */
	const bool kept_all_slow = selection->captures.items[0].slower_than_ns &&
				   !counts[COUNTER_WINDOWS_OVER_BUDGET] &&
				   !counts[COUNTER_WINDOWS_LOST] && !selection->precision.missed;
	const char *word = kept_all_slow ? "slow" : "kept";

	if (!row->knows_seen)
		return xasprintf("%s %s", grouped(row->merged).text, word);
	return xasprintf("%s %s of %s", grouped(row->merged).text, word, grouped(row->seen).text);
}

static bool is_shown(const struct label_rows *rows, const struct label_row *row)
{
	return row < rows->items + LABELS_SHOWN || !row->raw;
}

static void print_label(const struct screen *screen, const struct label_row *row, int count_columns)
{
	auto_free char *count = slow_against_seen(screen->selection, row);
	auto_free char *label = label_in_words(row->raw ?: OTHER_LABELS);
	auto_free char *shown =
		text_fit(label, SCREEN_COLUMNS - 14 - MOSTLY_COLUMNS - count_columns);

	fprintf(screen->out, "%9s  %*s  ", row->merged ? format_duration(row->kept_ns).text : "-",
		count_columns, count);
	print_mostly(screen, &row->times);
	fprintf(screen->out, " %s\n", shown);
}

int print_labels(const struct screen *screen, struct error *error)
{
	const struct selection *selection = screen->selection;
	auto_with(label_rows_free) struct label_rows rows = {0};
	const int status = label_rows_of(selection, &rows, error);
	int count_columns = strlen("WINDOWS");

	if (status || !rows.count)
		return status;

	const size_t named = rows.count - !rows.items[rows.count - 1].raw;
	const char *noun = is_of_requests(selection) ? "request" : "label";

	if (named > LABELS_SHOWN)
		screen_heading(screen, "By %s (the first %d of %zu)", noun, LABELS_SHOWN, named);
	else
		screen_heading(screen, "By %s", noun);
	vec_for_each(row, &rows) {
		auto_free char *count = slow_against_seen(selection, row);

		if (is_shown(&rows, row) && (int)strlen(count) > count_columns)
			count_columns = (int)strlen(count);
	}
	fprintf(screen->out, "%9s  %*s  %-*s LABEL\n", "TOTAL", count_columns, "WINDOWS",
		MOSTLY_COLUMNS, "MOSTLY");
	vec_for_each(row, &rows)
		if (is_shown(&rows, row))
			print_label(screen, row, count_columns);
	return 0;
}

void print_window_heading(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_window *window = selection->windows.items;
	auto_free char *thread = thread_in_words(selection, window);
	auto_free char *remarks = remarks_on(selection, window);
	const uint64_t opened = opened_at(selection, window);

	screen_heading(screen, "Window %ld: %s in %s, opened %s %s recording began", window->id,
		       window->end == PG_END_ABANDONED ? "abandoned"
						       : format_duration(window->duration_ns).text,
		       thread, format_duration((uint64_t)llabs(window->start)).text,
		       window->start < 0 ? "before" : "after");
	screen_wrap(screen, 0, 4, "  at %s %s %s, uid %s", format_date(opened).text,
		    format_time_ms(opened).text, format_zone(opened).text,
		    uid_of(selection, window).text);
	if (window->raw_label) {
		auto_free char *label = label_in_words(window->raw_label);

		screen_wrap(screen, 0, 4, "  label: %s", label);
	}
	if (window->cgroup != NO_INDEX)
		screen_wrap(screen, 0, 4, "  cgroup: %s",
			    selection->resources.items[window->cgroup].text);
	if (window->scope != PG_SCOPE_THREAD)
		screen_wrap(screen, 0, 4, "  scope: %s", capture_scope_name(window->scope));
	if (window->end == PG_END_ABANDONED)
		screen_wrap(screen, 0, 4,
			    "  its close was never seen, so its true end is unknown: what follows "
			    "may run on past it");
	if (*remarks)
		screen_wrap(screen, 0, 4, "  %s", remarks);
}
