/* Reads the windows that a request chose, and what they hold. */
#include "base/numbers.h"
#include "capture/names.h"
#include "report/load.h"
#include "report/overlap.h"

#define ROWS_PER_PROGRESS 16384

/* The ids of the windows read from this capture lie within these. */
struct id_range {
	int64_t first;
	int64_t last;
};

static int64_t number_of(struct loader *loader, const char *sql, int64_t parameter)
{
	auto_finalize sqlite3_stmt *query = capture_query(&loader->reader, sql);

	return capture_find(&loader->reader, query, parameter) ? sqlite3_column_int64(query, 0) : 0;
}

static sqlite3_stmt *query_range(struct loader *loader, const char *sql, struct id_range range)
{
	sqlite3_stmt *query = capture_query(&loader->reader, sql);

	if (query) {
		sqlite3_bind_int64(query, 1, range.first);
		sqlite3_bind_int64(query, 2, range.last);
	}
	return query;
}

static struct id_range wanted_ids(struct loader *loader)
{
	static const char *const oldest_of_latest[] = {
		"SELECT id FROM windows ORDER BY id DESC LIMIT 1 OFFSET ?",
		"SELECT window FROM samples ORDER BY id DESC LIMIT 1 OFFSET ?",
		"SELECT window FROM waits ORDER BY id DESC LIMIT 1 OFFSET ?",
	};
	const struct report_request *request = loader->request;
	struct id_range range = {0, INT64_MAX};

	if (request->window)
		return (struct id_range){request->window, request->window};
	for (size_t i = 0; request->latest_rows && i < ARRAY_SIZE(oldest_of_latest); i++) {
		const int64_t oldest = number_of(loader, oldest_of_latest[i], request->latest_rows);

		if (oldest > range.first)
			range.first = oldest;
	}
	return range;
}

/* TIME, of the capture being read, on the clock of the request's range. */
static uint64_t on_range_clock(const struct loader *loader, int64_t time)
{
	const struct model_capture *capture = &loader->model->captures.items[loader->capture];

	return (uint64_t)time + (loader->request->range.clock == CLOCK_REALTIME
					 ? capture->started_realtime
					 : capture->started_monotonic);
}

static bool in_range(const struct loader *loader, int64_t time)
{
	const struct report_range *range = &loader->request->range;
	const uint64_t when = on_range_clock(loader, time);

	return !range->to || (when > range->from && when <= range->to);
}

/* A manual window may stay open across many ranges, so each takes the samples of its own time. */
static bool is_manual(const struct loader *loader, const struct model_window *window)
{
	return window->scope != PG_SCOPE_THREAD &&
	       !loader->model->threads.items[window->thread].pid;
}

static bool is_chosen(const struct loader *loader, const struct model_window *window)
{
	const struct report_range *range = &loader->request->range;
	const int64_t end = window->start + (int64_t)window->duration_ns;

	if (window->baseline && loader->request->window)
		return false;
	if (range->to && is_manual(loader, window))
		return on_range_clock(loader, end) > range->from &&
		       on_range_clock(loader, window->start) <= range->to;
	return in_range(loader, end);
}

static uint64_t take_up_to(uint64_t *left, uint64_t wanted)
{
	const uint64_t taken = wanted < *left ? wanted : *left;

	*left -= taken;
	return taken;
}

/* Every format relies on the times adding up, so they are made to, and the user is told. */
static void read_times(struct loader *loader, sqlite3_stmt *row, int column,
		       struct model_window *window)
{
	struct capture_reader *reader = &loader->reader;
	const struct pg_times stored = {
		capture_amount(reader, row, column),
		capture_amount(reader, row, column + 1),
		capture_amount(reader, row, column + 2),
		capture_amount(reader, row, column + 3),
	};
	uint64_t left = window->duration_ns;

	loader->uneven_windows +=
		stored.running + stored.runnable + stored.blocked + stored.unsampled != left;
	window->times.blocked = take_up_to(&left, stored.blocked);
	window->times.runnable = take_up_to(&left, stored.runnable);
	window->times.running = take_up_to(&left, stored.running);
	window->times.unsampled = left;
}

static void read_counts(struct loader *loader, sqlite3_stmt *rows, struct model_window *window)
{
	struct model *model = loader->model;

	window->counts.first = model->counts.count;
	for (bool more = capture_find(&loader->reader, rows, window->id); more;
	     more = capture_next(&loader->reader, rows), window->counts.count++) {
		const char *name = load_string(loader, capture_text(rows, 0) ?: "");
		struct model_count count = {.value = load_amount(loader, rows, 1)};

		if (load_is_new(loader, SHARED_COUNT_NAME, hash_text(0, name),
				model->count_names.count, &count.name))
			vec_push(&model->count_names, name);
		if (model->count_names.count > MODEL_MAX_EVENTS)
			capture_damaged(&loader->reader, "it counts too many events");
		vec_push(&model->counts, count);
	}
}

static uint32_t required_thread(struct loader *loader, sqlite3_stmt *row, int column)
{
	const uint32_t thread = load_thread(loader, sqlite3_column_int64(row, column));

	if (thread == MODEL_NONE)
		capture_damaged(&loader->reader, "a window or a sample has no thread");
	return thread;
}

static struct id_range read_windows(struct loader *loader, struct id_range wanted)
{
	enum {
		ID,
		THREAD,
		CPU,
		SCOPE,
		END,
		BASELINE,
		LOST,
		START,
		DURATION,
		AFTER,
		LABEL,
		TIMES
	};
	struct capture_reader *reader = &loader->reader;
	struct model *model = loader->model;
	auto_finalize sqlite3_stmt *row = query_range(
		loader,
		"SELECT id, thread, cpu, scope, ended_by, baseline, lost_samples, start_ns, "
		"duration_ns, after_ns, label, running_ns, runnable_ns, blocked_ns, unsampled_ns "
		"FROM windows WHERE id BETWEEN ? AND ? ORDER BY id",
		wanted);
	auto_finalize sqlite3_stmt *counts =
		capture_query(reader, "SELECT event, value FROM counts WHERE window = ?");
	struct id_range found = {0, 0};

	while (capture_next(reader, row)) {
		const int scope = capture_scope_named(capture_text(row, SCOPE));
		const int end = capture_end_named(capture_text(row, END));
		struct model_window window = {
			.id = (int64_t)capture_amount(reader, row, ID),
			.capture = loader->capture,
			.thread = required_thread(loader, row, THREAD),
			.cpu = sqlite3_column_int(row, CPU),
			.scope = scope,
			.end = end,
			.baseline = sqlite3_column_int(row, BASELINE),
			.lost_samples = sqlite3_column_int(row, LOST),
			.start = capture_time(reader, row, START),
			.duration_ns = load_amount(loader, row, DURATION),
			.after_ns = capture_amount(reader, row, AFTER),
		};

		if (scope < 0 || end < 0)
			capture_damaged(reader, "window %ld has an unknown scope or end",
					window.id);
		if (reader->failure || !is_chosen(loader, &window))
			continue;
		window.label = loader->request->without_labels
				       ? MODEL_NONE
				       : load_label(loader, capture_text(row, LABEL));
		if (window.scope == PG_SCOPE_THREAD)
			read_times(loader, row, TIMES, &window);
		read_counts(loader, counts, &window);
		found = (struct id_range){loader->windows.count ? found.first : window.id,
					  window.id};
		numbers_put(&loader->windows, window.id, model->windows.count);
		vec_push(&model->windows, window);
	}
	return found;
}

static void show_progress(const struct loader *loader, size_t percent)
{
	report_progress(loader->request, "reading", loader->capture * 100 + percent,
			loader->request->path_count * 100);
}

enum {
	S_WINDOW,
	S_TIME,
	S_THREAD,
	S_CPU,
	S_EVENT,
	S_WEIGHT,
	S_STACK,
	S_MAPPING,
	S_ADDRESS
};

/* With SHARING, a wide window takes every sample that it admits, whichever window holds it. */
static void read_sample(struct loader *loader, sqlite3_stmt *row, bool sharing)
{
	struct model *model = loader->model;
	uint64_t index = model->windows.count - 1;
	uint64_t event;

	if (!sharing && !numbers_get(&loader->windows, sqlite3_column_int64(row, S_WINDOW), &index))
		return;
	if (!numbers_get(&loader->events, sqlite3_column_int64(row, S_EVENT), &event))
		capture_damaged(&loader->reader, "a sample's event is missing");
	if (loader->reader.failure)
		return;
	if (model->one_event && event != model->event)
		return;

	const struct model_window *window = &model->windows.items[index];
	struct model_sample sample = {
		.time = capture_time(&loader->reader, row, S_TIME),
		.weight = load_amount(loader, row, S_WEIGHT),
		.window = index,
		.thread = required_thread(loader, row, S_THREAD),
		.cpu = sqlite3_column_int(row, S_CPU),
		.event = event,
		.data_mapping = MODEL_NONE,
	};

	if (loader->reader.failure ||
	    (sharing && sqlite3_column_int64(row, S_WINDOW) != window->id &&
	     !window_admits(model, window, &sample)) ||
	    (is_manual(loader, window) && !in_range(loader, sample.time)))
		return;
	sample.stack = load_stack(loader, sqlite3_column_int64(row, S_STACK));
	if (sample.stack == MODEL_NONE)
		sample.stack = load_empty_stack(loader);
	if (model->captures.items[loader->capture].data) {
		sample.data_mapping =
			load_data_mapping(loader, sqlite3_column_int64(row, S_MAPPING));
		sample.data_address = sqlite3_column_int64(row, S_ADDRESS);
	}
	vec_push(&model->samples, sample);
}

/* The row after which a table's latest rows start, if the request asks for only those. */
static int64_t rows_to_skip(const struct loader *loader, int64_t last_row)
{
	const int64_t latest = loader->request->latest_rows;

	return latest && last_row > latest ? last_row - latest : 0;
}

#define SAMPLE_COLUMNS                                                                             \
	"window, time_ns, thread, cpu, event, weight, stack, data_mapping, data_address"

static void read_samples(struct loader *loader, struct id_range ids)
{
	const struct model *model = loader->model;
	const struct model_window *last = &model->windows.items[model->windows.count - 1];
	const bool sharing = loader->request->window && last->scope != PG_SCOPE_THREAD;
	const int64_t rows = number_of(loader, "SELECT max(id) FROM samples", 0);
	auto_finalize sqlite3_stmt *row =
		sharing ? query_range(loader,
				      "SELECT " SAMPLE_COLUMNS " FROM samples "
				      "WHERE time_ns BETWEEN ? AND ? AND id > ?",
				      (struct id_range){last->start,
							last->start + (int64_t)last->duration_ns})
			: query_range(loader,
				      "SELECT " SAMPLE_COLUMNS " FROM samples "
				      "WHERE window BETWEEN ? AND ? AND id > ?",
				      ids);

	if (row)
		sqlite3_bind_int64(row, 3, rows_to_skip(loader, rows));
	for (int64_t done = 0; capture_next(&loader->reader, row); done++) {
		read_sample(loader, row, sharing);
		if (done % ROWS_PER_PROGRESS == 0 && done < rows)
			show_progress(loader, done * 100 / rows);
	}
}

static void read_waits(struct loader *loader, struct id_range ids)
{
	enum {
		WINDOW,
		START,
		BLOCKED,
		RUNNABLE,
		COUNT,
		STACK,
		WAKER,
		WAKER_STACK,
		HOLDER
	};
	const int64_t rows = number_of(loader, "SELECT max(id) FROM waits", 0);
	auto_finalize sqlite3_stmt *row = query_range(
		loader,
		"SELECT window, start_ns, blocked_ns, runnable_ns, count, stack, waker, "
		"waker_stack, holder FROM waits WHERE window BETWEEN ? AND ? AND id > ?",
		ids);
	uint64_t window;

	if (row)
		sqlite3_bind_int64(row, 3, rows_to_skip(loader, rows));
	while (capture_next(&loader->reader, row)) {
		if (!numbers_get(&loader->windows, sqlite3_column_int64(row, WINDOW), &window))
			continue;
		vec_push(&loader->model->waits,
			 (struct model_wait){
				 .start = capture_time(&loader->reader, row, START),
				 .blocked_ns = load_amount(loader, row, BLOCKED),
				 .runnable_ns = load_amount(loader, row, RUNNABLE),
				 .count = sqlite3_column_int(row, COUNT),
				 .window = window,
				 .stack = load_stack(loader, sqlite3_column_int64(row, STACK)),
				 .waker = load_thread(loader, sqlite3_column_int64(row, WAKER)),
				 .waker_stack =
					 load_stack(loader, sqlite3_column_int64(row, WAKER_STACK)),
				 .holder = load_thread(loader, sqlite3_column_int64(row, HOLDER)),
			 });
	}
}

void load_windows(struct loader *loader)
{
	const struct id_range ids = read_windows(loader, wanted_ids(loader));

	if (loader->windows.count) {
		read_samples(loader, ids);
		read_waits(loader, ids);
	}
	show_progress(loader, 100);
}
