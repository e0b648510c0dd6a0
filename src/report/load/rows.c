#include "report/load/rows.h"

#include <string.h>

#include "capture/schema.h"
#include "report/load/before.h"
#include "report/load/filter.h"
#include "report/load/links.h"
#include "report/load/names.h"
#include "report/load/overlap.h"

#define ROWS_PER_PROGRESS 16384

#define WINDOW_SELECT                                                                              \
	"SELECT id, thread, cpu, scope, ended_by, baseline, lost_samples, start_ns, duration_ns, " \
	"after_ns, label, gave_up, status, cgroup, running_ns, runnable_ns, blocked_ns, "          \
	"unsampled_ns, client_ns "                                                                 \
	"FROM windows "

enum {
	W_ID,
	W_THREAD,
	W_CPU,
	W_SCOPE,
	W_END,
	W_BASELINE,
	W_LOST,
	W_START,
	W_DURATION,
	W_AFTER,
	W_LABEL,
	W_GAVE_UP,
	W_STATUS,
	W_CGROUP,
	W_TIMES,
	W_CLIENT = W_TIMES + 4
};

struct row_scan {
	struct loader *loader;
	struct capture_reader *reader;
	const struct report_capture *capture;
	struct loaded_file *file;
	struct row_visitor *visitor;
	struct time_span range;

	/* The ids of the chosen windows lie within these. */
	int64_t first_chosen;
	int64_t last_chosen;
	uint64_t chosen;
	struct openings openings;

	/* The last that a sample asked for. Its label lies in the query's row. */
	sqlite3_stmt *window_by_id;
	struct report_window window;
	bool has_window;
};

static sqlite3_stmt *query_between(struct row_scan *scan, const char *sql, const int64_t bounds[],
				   size_t count)
{
	sqlite3_stmt *query = capture_query(scan->reader, sql);

	for (size_t i = 0; query && i < count; i++)
		sqlite3_bind_int64(query, (int)i + 1, bounds[i]);
	return query;
}

/* Windows are the first half of a capture's part of the bar, and samples the second. */
static void show_progress(const struct row_scan *scan, size_t half, int64_t row, int64_t last_row)
{
	const struct loader *loader = scan->loader;

	if (row % ROWS_PER_PROGRESS == 0 && row > 0 && row < last_row)
		report_progress(&loader->request, loader->is_loaded ? "writing" : "reading",
				(2 * (size_t)loader->capture + half) * 50 +
					row / (last_row / 50 + 1),
				loader->files.count * 100);
}

/* A manual window may stay open across many ranges, so each takes the samples of its own time. */
static bool is_manual(const struct report_window *window)
{
	return window->scope != PG_SCOPE_THREAD && !window->thread.pid;
}

static bool is_chosen(const struct row_scan *scan, sqlite3_stmt *row,
		      const struct report_window *window)
{
	const struct report_filter *filter = &scan->loader->request.filter;

	if (!span_has_window(scan->range, window->start, window->duration_ns, is_manual(window)) ||
	    (filter->label && !filter_takes_label(filter, capture_text(row, W_LABEL))))
		return false;
	if (window->baseline)
		return !filter->window;
	return filter_takes_duration(filter, window->duration_ns,
				     capture_amount(scan->reader, row, W_CLIENT));
}

static uint64_t take_up_to(uint64_t *left, uint64_t wanted)
{
	const uint64_t taken = wanted < *left ? wanted : *left;

	*left -= taken;
	return taken;
}

/* Every format relies on the times adding up, so they are made to. Returns whether they did. */
static bool read_times(struct row_scan *scan, sqlite3_stmt *row, struct report_window *window)
{
	const struct pg_times stored = {
		capture_amount(scan->reader, row, W_TIMES),
		capture_amount(scan->reader, row, W_TIMES + 1),
		capture_amount(scan->reader, row, W_TIMES + 2),
		capture_amount(scan->reader, row, W_TIMES + 3),
	};
	uint64_t left = window->duration_ns;

	window->times.blocked = take_up_to(&left, stored.blocked);
	window->times.runnable = take_up_to(&left, stored.runnable);
	window->times.running = take_up_to(&left, stored.running);
	window->times.unsampled = left;
	return times_total(&stored) == window->duration_ns;
}

static void read_counts(struct row_scan *scan, sqlite3_stmt *rows, struct report_window *window)
{
	struct loader *loader = scan->loader;
	struct selection *selection = loader->selection;

	for (bool more = capture_find(scan->reader, rows, window->id); more;
	     more = capture_next(scan->reader, rows)) {
		const char *name = load_string(loader, capture_text(rows, 0) ?: "");
		struct report_count count = {
			.value = sqlite3_column_type(rows, 1) == SQLITE_NULL
					 ? PG_COUNT_UNKNOWN
					 : capture_amount(scan->reader, rows, 1)};

		if (load_is_new(loader, SHARED_COUNT_NAME, hash_text(0, name),
				selection->count_names.count, &count.name))
			vec_push(&selection->count_names, name);
		if (selection->count_names.count > MAX_REPORT_EVENTS ||
		    window->count_count == PG_MAX_COUNTS)
			capture_damaged(scan->reader, "it counts too many events");
		else
			window->counts[window->count_count++] = count;
	}
}

static struct report_thread required_thread(struct row_scan *scan, sqlite3_stmt *row, int column)
{
	const struct report_thread thread =
		load_thread(scan->loader, sqlite3_column_int64(row, column));

	if (thread.comm == NO_INDEX)
		capture_damaged(scan->reader, "a window or a sample has no thread");
	return thread;
}

static enum exclusion exclusion_of(const struct row_scan *scan, const struct report_window *window)
{
	const struct report_rule *rule = &scan->loader->selection->rules.items[scan->capture->rule];

	if (window->end == PG_END_ABANDONED)
		return EXCLUDED_ABANDONED;
	return ended_idle(window->end, &window->times) && window->duration_ns < rule->hang_ns
		       ? EXCLUDED_STILL_OPEN
		       : EXCLUDED_NOT;
}

/* Returns whether WINDOW is sound, and chosen. Sets *UNEVEN if its times had to be adjusted. */
static bool read_window(struct row_scan *scan, sqlite3_stmt *row, struct report_window *window,
			bool *uneven)
{
	struct capture_reader *reader = scan->reader;
	const int scope = capture_scope_named(capture_text(row, W_SCOPE));
	const int end = capture_end_named(capture_text(row, W_END));

	*window = (struct report_window){
		.id = (int64_t)capture_amount(reader, row, W_ID),
		.capture = scan->loader->capture,
		.thread = required_thread(scan, row, W_THREAD),
		.cpu = sqlite3_column_int(row, W_CPU),
		.scope = scope,
		.end = end,
		.baseline = sqlite3_column_int(row, W_BASELINE),
		.lost_samples = sqlite3_column_int(row, W_LOST),
		.gave_up = sqlite3_column_int(row, W_GAVE_UP),
		.status = sqlite3_column_int(row, W_STATUS),
		.start = capture_time(reader, row, W_START),
		.duration_ns = load_amount(scan->loader, row, W_DURATION),
		.after_ns = capture_amount(reader, row, W_AFTER),
	};
	if (scope < 0 || end < 0)
		capture_damaged(reader, "window %ld has an unknown scope or end", window->id);
	if (reader->failure || !is_chosen(scan, row, window))
		return false;
	if (!scan->loader->request.without_labels)
		window->raw_label = capture_text(row, W_LABEL);
	window->cgroup = load_resource(scan->loader, sqlite3_column_int64(row, W_CGROUP));
	*uneven = window->scope == PG_SCOPE_THREAD && !read_times(scan, row, window);
	window->exclusion = exclusion_of(scan, window);
	if (scan->visitor->wants && window->scope == PG_SCOPE_THREAD &&
	    !scan->visitor->wants(scan->visitor, window))
		return false;
	return !reader->failure;
}

#define WAIT_SELECT                                                                                \
	"SELECT window, start_ns, blocked_ns, runnable_ns, count, stack, waker, waker_stack, "     \
	"holder, throttled_ns, quota FROM waits"

enum {
	T_WINDOW,
	T_START,
	T_BLOCKED,
	T_RUNNABLE,
	T_COUNT,
	T_STACK,
	T_WAKER,
	T_WAKER_STACK,
	T_HOLDER,
	T_THROTTLED,
	T_QUOTA
};

/* A table's rows beside the windows that they belong to, which is their first column. */
struct row_cursor {
	sqlite3_stmt *row;
	bool at_row;
	bool is_taken;
};

static void cursor_close(struct row_cursor *cursor)
{
	sqlite3_finalize(cursor->row);
}

/* A recorder writes each window's rows together, so SQLite sorts only for an edited capture. */
static struct row_cursor cursor_open(struct row_scan *scan, const char *select, int64_t first,
				     int64_t last, bool in_order)
{
	const struct row_extent *extent = &scan->file->extent;
	const int64_t bounds[] = {extent->first_window, extent->last_window, first, last};
	auto_free char *sql =
		xasprintf("%s WHERE window BETWEEN ? AND ? AND id BETWEEN ? AND ? ORDER BY %s",
			  select, in_order ? "id" : "window, id");
	sqlite3_stmt *row = last ? query_between(scan, sql, bounds, ARRAY_SIZE(bounds)) : NULL;

	return (struct row_cursor){row, row && capture_next(scan->reader, row), false};
}

/* Whether a row of WINDOW is next. It passes those of earlier windows. */
static bool cursor_reaches(struct row_scan *scan, struct row_cursor *cursor, int64_t window)
{
	while (cursor->at_row &&
	       (cursor->is_taken || sqlite3_column_int64(cursor->row, 0) < window)) {
		cursor->at_row = capture_next(scan->reader, cursor->row);
		cursor->is_taken = false;
	}
	return cursor->at_row && sqlite3_column_int64(cursor->row, 0) == window;
}

static bool cursor_take(struct row_scan *scan, struct row_cursor *cursor, int64_t window)
{
	return cursor->is_taken = cursor_reaches(scan, cursor, window);
}

static void read_wait(struct row_scan *scan, sqlite3_stmt *row, const struct report_window *window)
{
	struct loader *loader = scan->loader;
	struct report_wait wait = {
		.start = capture_time(scan->reader, row, T_START),
		.blocked_ns = load_amount(loader, row, T_BLOCKED),
		.runnable_ns = load_amount(loader, row, T_RUNNABLE),
		.throttled_ns = capture_amount(scan->reader, row, T_THROTTLED),
		.count = sqlite3_column_int(row, T_COUNT),
		.quota = NO_INDEX,
		.stack = load_stack(loader, sqlite3_column_int64(row, T_STACK)),
		.waker = load_thread(loader, sqlite3_column_int64(row, T_WAKER)),
		.waker_stack = load_stack(loader, sqlite3_column_int64(row, T_WAKER_STACK)),
		.holder = load_thread(loader, sqlite3_column_int64(row, T_HOLDER)),
		.waker_link = NO_INDEX,
		.holder_link = NO_INDEX,
	};

	if (wait.throttled_ns > wait.runnable_ns)
		wait.throttled_ns = wait.runnable_ns;
	if (wait.throttled_ns)
		wait.quota = load_quota(loader, sqlite3_column_int64(row, T_QUOTA));
	if (!scan->reader->failure && loader->selection->with_causes)
		explain_wait(loader, window, &wait);
	if (!scan->reader->failure)
		scan->visitor->wait(scan->visitor, window, &wait);
}

#define PART_SELECT "SELECT window, start_ns, duration_ns, state, link FROM parts"

static void read_part(struct row_scan *scan, sqlite3_stmt *row, const struct report_window *window)
{
	enum {
		START = 1,
		DURATION,
		STATE,
		LINK
	};
	const char *state = capture_text(row, STATE) ?: "";
	struct report_part part = {
		.start = capture_time(scan->reader, row, START),
		.duration_ns = load_amount(scan->loader, row, DURATION),
		.link = load_link(scan->loader, sqlite3_column_int64(row, LINK)),
	};

	while (part.state < STATE_COUNT && strcmp(state, state_name(part.state)))
		part.state++;
	if (part.state == STATE_COUNT)
		capture_damaged(scan->reader, "a part of window %ld has an unknown state",
				window->id);
	if (!scan->reader->failure)
		scan->visitor->part(scan->visitor, window, &part);
}

static void note_chosen(struct row_scan *scan, const struct report_window *window)
{
	if (!scan->chosen++)
		scan->first_chosen = window->id;
	scan->last_chosen = window->id;
	if (scan->visitor->sample && scan->file->extent.shares_samples &&
	    window->scope != PG_SCOPE_THREAD && is_merged(scan->loader->selection, window)) {
		load_charge(scan->loader, OPENING_BYTES);
		openings_add(&scan->openings, window);
	}
}

/* The chosen window of this id, without its counts, or NULL. It lasts until the next call. */
static const struct report_window *find_window(struct row_scan *scan, int64_t id)
{
	bool uneven;

	if (scan->window.id != id) {
		/* Its amounts are in the total already. */
		const uint64_t total = scan->loader->total;

		scan->has_window = capture_find(scan->reader, scan->window_by_id, id) &&
				   read_window(scan, scan->window_by_id, &scan->window, &uneven);
		scan->window.id = id;
		scan->loader->total = total;
	}
	return scan->has_window ? &scan->window : NULL;
}

#define SAMPLE_SELECT                                                                              \
	"SELECT window, time_ns, thread, cpu, event, weight, stack, data_mapping, data_address, "  \
	"resource FROM samples"

enum {
	S_WINDOW,
	S_TIME,
	S_THREAD,
	S_CPU,
	S_EVENT,
	S_WEIGHT,
	S_STACK,
	S_MAPPING,
	S_ADDRESS,
	S_RESOURCE
};

/* A window that is not merged passes its samples on to one that is, if that admits them. */
static void deliver(struct row_scan *scan, const struct report_window *holder,
		    const struct report_sample *sample)
{
	struct row_visitor *visitor = scan->visitor;
	const bool passes_on =
		holder->scope != PG_SCOPE_THREAD && !is_merged(scan->loader->selection, holder);
	const int64_t recipient_id = passes_on ? openings_find(&scan->openings, sample) : -1;

	/* It still belongs in the picture of a typical window. */
	if (recipient_id < 0 || holder->baseline)
		visitor->sample(visitor, holder, sample);

	const struct report_window *recipient =
		recipient_id < 0 ? NULL : find_window(scan, recipient_id);

	if (recipient)
		visitor->sample(visitor, recipient, sample);
}

static void read_sample(struct row_scan *scan, sqlite3_stmt *row,
			const struct report_window *window)
{
	struct loader *loader = scan->loader;
	uint64_t event;

	if (!numbers_get(&scan->file->events, sqlite3_column_int64(row, S_EVENT), &event))
		capture_damaged(scan->reader, "a sample's event is missing");
	if (loader->selection->one_event && event != loader->selection->event)
		return;

	struct report_sample sample = {
		.time = capture_time(scan->reader, row, S_TIME),
		.weight = load_amount(loader, row, S_WEIGHT),
		.thread = required_thread(scan, row, S_THREAD),
		.cpu = sqlite3_column_int(row, S_CPU),
		.event = event,
		.data_mapping = NO_INDEX,
	};

	if (scan->reader->failure ||
	    (loader->selection->one_window && sqlite3_column_int64(row, S_WINDOW) != window->id &&
	     !window_admits(window, &sample)) ||
	    (is_manual(window) && !span_has(scan->range, sample.time)))
		return;
	sample.stack = load_stack(loader, sqlite3_column_int64(row, S_STACK));
	if (sample.stack == NO_INDEX)
		sample.stack = load_empty_stack(loader);
	sample.resource = load_resource(loader, sqlite3_column_int64(row, S_RESOURCE));
	if (scan->capture->data) {
		sample.data_mapping =
			load_data_mapping(loader, sqlite3_column_int64(row, S_MAPPING));
		sample.data_address = sqlite3_column_int64(row, S_ADDRESS);
	}
	if (!scan->reader->failure)
		deliver(scan, window, &sample);
}

static void read_windows(struct row_scan *scan)
{
	const struct row_extent *extent = &scan->file->extent;
	const int64_t bounds[] = {extent->first_window, extent->last_window};
	struct row_visitor *visitor = scan->visitor;
	auto_finalize sqlite3_stmt *row =
		query_between(scan, WINDOW_SELECT "WHERE id BETWEEN ? AND ? ORDER BY id", bounds,
			      ARRAY_SIZE(bounds));
	auto_finalize sqlite3_stmt *counts =
		capture_query(scan->reader, "SELECT event, value FROM counts WHERE window = ?");
	auto_with(cursor_close) struct row_cursor waits =
		cursor_open(scan, WAIT_SELECT, extent->first_wait,
			    visitor->wait ? extent->last_wait : 0, extent->waits_in_order);
	auto_with(cursor_close) struct row_cursor parts =
		cursor_open(scan, PART_SELECT, extent->first_part,
			    visitor->part ? extent->last_part : 0, extent->parts_in_order);
	auto_with(cursor_close) struct row_cursor samples =
		cursor_open(scan, SAMPLE_SELECT, extent->first_sample,
			    visitor->samples_by_window ? extent->last_sample : 0,
			    !extent->samples_out_of_order);
	struct report_window window;
	bool uneven;

	while (capture_next(scan->reader, row)) {
		if (!read_window(scan, row, &window, &uneven))
			continue;

		const bool timed = window.scope == PG_SCOPE_THREAD;

		scan->loader->uneven_windows += uneven;
		show_progress(scan, 0, window.id, extent->last_window);
		note_chosen(scan, &window);
		window.has_parts = timed && cursor_reaches(scan, &parts, window.id);
		if (extent->has_counts)
			read_counts(scan, counts, &window);
		before_describe(scan->loader, &window);
		if (visitor->window)
			visitor->window(visitor, &window);
		while (timed && cursor_take(scan, &parts, window.id))
			read_part(scan, parts.row, &window);
		while (cursor_take(scan, &waits, window.id))
			read_wait(scan, waits.row, &window);
		while (timed && cursor_take(scan, &samples, window.id))
			read_sample(scan, samples.row, &window);
		before_visit(scan->loader, &window, visitor);
		if (visitor->window_end)
			visitor->window_end(visitor, &window);
	}
}

/* A chosen window that admits the sample in ROW, or NULL. */
static const struct report_window *find_heir(struct row_scan *scan, sqlite3_stmt *row)
{
	const struct report_sample sample = {
		.time = capture_time(scan->reader, row, S_TIME),
		.thread = required_thread(scan, row, S_THREAD),
		.cpu = sqlite3_column_int(row, S_CPU),
	};
	const int64_t id = openings_find(&scan->openings, &sample);

	return id < 0 ? NULL : find_window(scan, id);
}

static void read_samples(struct row_scan *scan)
{
	const struct row_extent *extent = &scan->file->extent;
	const struct report_window *first = find_window(scan, scan->first_chosen);
	/* A wide window alone takes every sample that it admits, whichever window holds it. */
	const bool sharing =
		scan->loader->selection->one_window && first && first->scope != PG_SCOPE_THREAD;
	/* Scrapes that follow one another must not both count a sample. */
	const bool inherits = scan->openings.list.count && scan->loader->request.from_user &&
			      filter_narrows(&scan->loader->request.filter);
	const int64_t first_holder = inherits ? 0 : scan->first_chosen;
	const int64_t last_holder = inherits ? extent->last_window : scan->last_chosen;
	const int64_t bounds[] = {sharing ? first->start : first_holder,
				  sharing ? first->start + (int64_t)first->duration_ns
					  : last_holder,
				  extent->first_sample, extent->last_sample};
	auto_free char *sql =
		xasprintf(SAMPLE_SELECT " WHERE %s BETWEEN ? AND ? AND id BETWEEN ? AND ?",
			  sharing ? "time_ns" : "window");
	auto_finalize sqlite3_stmt *row = query_between(scan, sql, bounds, ARRAY_SIZE(bounds));
	int64_t reached = 0;

	for (int64_t done = 0; capture_next(scan->reader, row); done++) {
		const int64_t id = sqlite3_column_int64(row, S_WINDOW);
		const struct report_window *window = sharing ? first : find_window(scan, id);

		if (window && window->scope == PG_SCOPE_THREAD && id < reached)
			scan->file->extent.samples_out_of_order = true;
		reached = id > reached ? id : reached;
		if (!window && inherits)
			window = find_heir(scan, row);
		if (window)
			read_sample(scan, row, window);
		show_progress(scan, 1, done, extent->last_sample);
	}
}

static void read_rows(struct loader *loader, struct row_visitor *visitor)
{
	auto_finalize sqlite3_stmt *window_by_id =
		capture_query(&loader->reader, WINDOW_SELECT "WHERE id = ?");
	struct row_scan scan = {
		.loader = loader,
		.reader = &loader->reader,
		.capture = &loader->selection->captures.items[loader->capture],
		.file = &loader->files.items[loader->capture],
		.visitor = visitor,
		.range = filter_span(&loader->request.filter,
				     &loader->selection->captures.items[loader->capture]),
		.window_by_id = window_by_id,
		.window.id = -1,
	};

	read_windows(&scan);
	openings_sort(&scan.openings);
	if (scan.chosen && visitor->sample && !visitor->samples_by_window)
		read_samples(&scan);
	loader->selection->allowance->used -= scan.openings.list.count * OPENING_BYTES;
	vec_free(&scan.openings.list);
}

int selection_scan(const struct selection *selection, struct row_visitor *visitor,
		   struct error *error)
{
	struct loader *loader = selection->loader;
	int status = 0;

	for (uint32_t capture = 0; !status && capture < selection->captures.count; capture++) {
		if (visitor->rule &&
		    visitor->rule !=
			    &selection->rules.items[selection->captures.items[capture].rule])
			continue;
		loader_reopen(loader, capture);
		read_rows(loader, visitor);
		status = loader_status(loader, error);
	}
	before_forget(loader);
	loader_rest(loader);
	report_progress(&loader->request, "reading", 1, 1);
	return status;
}
