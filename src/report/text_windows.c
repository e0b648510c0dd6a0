/* The slowest windows, and the kept ones by label. */
#include <string.h>

#include "base/text.h"
#include "capture/names.h"
#include "report/screen.h"

#define SLOWEST 5
#define ABANDONED 3
#define LABELS 5
#define MOSTLY_COLUMNS 14

struct ranking {
	const struct model_window *windows[SLOWEST];
	size_t count;
	size_t candidates;
};

static struct ranking rank(const struct model *model, bool abandoned, size_t wanted)
{
	struct ranking ranking = {0};

	for (size_t i = 0; i < model->kept_count; i++) {
		const struct model_window *window = &model->windows.items[i];
		size_t place = ranking.count;

		if ((window->end == PG_END_ABANDONED) != abandoned)
			continue;
		ranking.candidates++;
		for (; place && ranking.windows[place - 1]->duration_ns < window->duration_ns;
		     place--)
			if (place < wanted)
				ranking.windows[place] = ranking.windows[place - 1];
		if (place < wanted)
			ranking.windows[place] = window;
		ranking.count += ranking.count < wanted;
	}
	return ranking;
}

/* The state that took the longest, in a cell of its own colour. */
static void print_mostly(const struct screen *screen, const struct pg_times *times)
{
	const uint64_t total = times->running + times->runnable + times->blocked + times->unsampled;
	enum state most = STATE_RUNNING;

	for (enum state state = 0; state < STATE_COUNT; state++)
		if (time_in_state(times, state) > time_in_state(times, most))
			most = state;

	auto_free char *words =
		total ? xasprintf("%s %.0f%%", state_name(most),
				  100.0 * (double)time_in_state(times, most) / (double)total)
		      : xstrdup("-");

	screen_ink(screen, state_ink(most));
	screen_cell(screen, words, MOSTLY_COLUMNS);
	screen_ink(screen, INK_PLAIN);
}

static char *counts_in_words(const struct model *model, const struct model_window *window)
{
	char *words = xstrdup("");

	span_for_each(count, &model->counts, window->counts) {
		auto_free char *before = words;

		words = xasprintf("%s%s%s %s", before, *before ? ", " : "",
				  grouped(count->value).text,
				  model->count_names.items[count->name]);
	}
	return words;
}

/* On one line: a query's layout would take the room of its words. */
static char *label_in_words(const struct model *model, uint32_t label)
{
	auto_free char *flat = xstrdup(model->labels.items[label].raw);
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

static char *thread_in_words(const struct model *model, const struct model_window *window)
{
	const struct model_thread *thread = &model->threads.items[window->thread];
	auto_free char *comm = text_fit(model_comm(model, window->thread), 15);

	return thread->pid || window->scope == PG_SCOPE_THREAD
		       ? xasprintf("%s/%u", comm, thread->tid)
		       : xstrdup("[manual]");
}

/* What is unusual about WINDOW, and its counts. */
static char *remarks_on(const struct model *model, const struct model_window *window)
{
	static const char *const ends[] = {
		[PG_END_CLOSE] = "",
		[PG_END_TIMEOUT] = ", still open at --timeout",
		[PG_END_EXIT] = ", ended by its thread's exit",
		[PG_END_STOP] = ", still open when recording stopped",
		[PG_END_ABANDONED] = "",
	};
	auto_free char *counts = counts_in_words(model, window);
	const bool merged = model->captures.count > 1;
	auto_free char *all =
		xasprintf("%s%s%s%s%s%s", *counts ? ", " : "", counts, ends[window->end],
			  window->lost_samples ? ", lost samples" : "", merged ? ", in " : "",
			  merged ? model->captures.items[window->capture].path : "");

	return xstrdup(*all ? all + 2 : "");
}

static void print_ranking(const struct screen *screen, const struct ranking *ranking)
{
	const struct model *model = screen->model;
	size_t thread_columns = strlen("THREAD");
	int id_columns = 4;
	bool labelled = false;

	for (size_t i = 0; i < ranking->count; i++) {
		auto_free char *thread = thread_in_words(model, ranking->windows[i]);
		const int digits = snprintf(NULL, 0, "  %ld", ranking->windows[i]->id);

		thread_columns =
			text_width(thread) > thread_columns ? text_width(thread) : thread_columns;
		id_columns = digits > id_columns ? digits : id_columns;
		labelled |= ranking->windows[i]->label != MODEL_NONE;
	}
	fprintf(screen->out, "%*s %9s  %-*s %-*s%s\n", id_columns, "ID", "DURATION", MOSTLY_COLUMNS,
		"MOSTLY", labelled ? (int)thread_columns : 0, "THREAD", labelled ? "  LABEL" : "");

	const size_t used = id_columns + 12 + MOSTLY_COLUMNS + 1 + thread_columns + 2;

	for (size_t i = 0; i < ranking->count; i++) {
		const struct model_window *window = ranking->windows[i];
		auto_free char *thread = thread_in_words(model, window);
		auto_free char *remarks = remarks_on(model, window);
		auto_free char *label =
			window->label == MODEL_NONE ? NULL : label_in_words(model, window->label);
		const bool remarks_fit = !labelled && used + text_width(remarks) <= SCREEN_COLUMNS;
		const char *beside = remarks_fit ? remarks : "";
		auto_free char *tail = text_fit(label ?: beside, SCREEN_COLUMNS - used);

		fprintf(screen->out, "%*ld %9s  ", id_columns, window->id,
			format_duration(window->duration_ns).text);
		print_mostly(screen, &window->times);
		fputc(' ', screen->out);
		screen_cell(screen, thread, *tail ? thread_columns + 2 : text_width(thread));
		fprintf(screen->out, "%s\n", tail);
		if (*remarks && !remarks_fit)
			screen_wrap(screen, 0, id_columns + 3, "%*s%s", id_columns + 3, "",
				    remarks);
	}
}

void print_windows(const struct screen *screen)
{
	const struct ranking slowest = rank(screen->model, false, SLOWEST);
	const struct ranking abandoned = rank(screen->model, true, ABANDONED);

	if (slowest.count) {
		screen_heading(screen, "Slowest windows (--window ID shows one as a timeline)");
		print_ranking(screen, &slowest);
	}
	if (abandoned.count) {
		screen_heading(
			screen,
			"%s abandoned window%s: opened again before a close, so not counted above",
			grouped(abandoned.candidates).text, plural(abandoned.candidates));
		print_ranking(screen, &abandoned);
	}
}

void print_labels(const struct screen *screen)
{
	const struct model *model = screen->model;
	auto_tally struct tally labels = {0};

	vec_for_each(window, &model->windows)
		if (model_merges(model, window) && window->label != MODEL_NONE)
			tally_add(&labels, window->label, window->duration_ns);
	if (!labels.entries.count)
		return;
	tally_sort(&labels);
	if (labels.entries.count > LABELS)
		screen_heading(screen, "By label (the first %d of %s)", LABELS,
			       grouped(labels.entries.count).text);
	else
		screen_heading(screen, "By label");
	fprintf(screen->out, "%9s %8s %8s  %-*s LABEL\n", "WINDOWS", "TOTAL", "MAX", MOSTLY_COLUMNS,
		"MOSTLY");
	for (size_t i = 0; i < labels.entries.count && i < LABELS; i++) {
		const struct tally_entry *entry = &labels.entries.items[i];
		auto_free char *label = label_in_words(model, entry->key);
		auto_free char *shown = text_fit(label, SCREEN_COLUMNS - 30 - MOSTLY_COLUMNS);
		struct pg_times times = {0};

		vec_for_each(window, &model->windows)
			if (model_merges(model, window) && window->label == entry->key)
				model_add_times(&times, window);
		fprintf(screen->out, "%9s %8s %8s  ", grouped(entry->count).text,
			format_duration(entry->weight).text, format_duration(entry->max).text);
		print_mostly(screen, &times);
		fprintf(screen->out, " %s\n", shown);
	}
}

void print_window_heading(const struct screen *screen)
{
	const struct model *model = screen->model;
	const struct model_window *window = model->windows.items;
	auto_free char *thread = thread_in_words(model, window);
	auto_free char *remarks = remarks_on(model, window);

	screen_heading(screen, "Window %ld: %s in %s, opened %s %s recording began", window->id,
		       format_duration(window->duration_ns).text, thread,
		       format_duration((uint64_t)llabs(window->start)).text,
		       window->start < 0 ? "before" : "after");
	if (window->label != MODEL_NONE) {
		auto_free char *label = label_in_words(model, window->label);

		screen_wrap(screen, 0, 4, "  label: %s", label);
	}
	if (window->scope != PG_SCOPE_THREAD)
		screen_wrap(screen, 0, 4, "  scope: %s", capture_scope_name(window->scope));
	if (window->end == PG_END_ABANDONED)
		screen_wrap(screen, 0, 4,
			    "  abandoned: it was opened again before a close, "
			    "so its true end is unknown");
	if (*remarks)
		screen_wrap(screen, 0, 4, "  %s", remarks);
}
