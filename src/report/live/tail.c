#include "report/live/tail.h"

#include "capture/reader.h"
#include "report/load/load.h"

#define WINDOWS_PER_READ 1000

/* The windows after ?1 and up to ?2 that get a line, of which ?3 is not one. */
#define ENDED_WINDOWS "FROM windows WHERE id > ?1 AND id <= ?2 AND id != ?3 AND NOT baseline"

/* What one look at the capture found to do. */
struct tail_plan {
	struct capture_reader reader;
	struct capture_tail after;
	VEC(struct row_slice) slices;
};

static void tail_plan_free(struct tail_plan *plan)
{
	vec_free(&plan->slices);
}

static sqlite3_stmt *query_with(struct tail_plan *plan, const char *sql, const int64_t values[],
				size_t count)
{
	sqlite3_stmt *query = capture_query(&plan->reader, sql);

	for (size_t i = 0; query && i < count; i++)
		sqlite3_bind_int64(query, (int)i + 1, values[i]);
	return query;
}

/* 0 if there is no row. */
static int64_t number_with(struct tail_plan *plan, const char *sql, const int64_t values[],
			   size_t count)
{
	auto_finalize sqlite3_stmt *query = query_with(plan, sql, values, count);

	return capture_next(&plan->reader, query) ? (int64_t)capture_amount(&plan->reader, query, 0)
						  : 0;
}

#define VALUES(...) (const int64_t[]){__VA_ARGS__}, ARRAY_SIZE(((const int64_t[]){__VA_ARGS__}))

static int64_t number_of(struct tail_plan *plan, const char *sql)
{
	return number_with(plan, sql, NULL, 0);
}

static void plan_begin(struct tail_plan *plan, const struct capture_tail *tail)
{
	plan->after = *tail;
	capture_open(&plan->reader, tail->path);
	plan->after.recording =
		number_of(plan, "SELECT value FROM settings WHERE name = 'recording_started_ns'");
	plan->after.kept_before =
		number_of(plan, "SELECT value FROM settings WHERE name = 'kept_before'");
}

static struct row_position end_of_capture(struct tail_plan *plan)
{
	return (struct row_position){
		.window = number_of(plan, "SELECT max(id) FROM windows"),
		.sample = number_of(plan, "SELECT max(id) FROM samples"),
		.wait = number_of(plan, "SELECT max(id) FROM waits"),
		.part = number_of(plan, "SELECT max(id) FROM parts"),
	};
}

/* A window's rows come before those of the next. FROM is at or before the one looked for. */
static int64_t last_row_of(struct tail_plan *plan, const char *table, int64_t from, int64_t window)
{
	auto_free char *sql =
		xasprintf("SELECT coalesce((SELECT id - 1 FROM %s WHERE id > ?1 AND window > ?2 "
			  "ORDER BY id LIMIT 1), (SELECT max(id) FROM %s))",
			  table, table);

	return number_with(plan, sql, VALUES(from, window));
}

static struct row_position end_of_window(struct tail_plan *plan, struct row_position from,
					 int64_t window)
{
	return (struct row_position){
		.window = window,
		.sample = last_row_of(plan, "samples", from.sample, window),
		.wait = last_row_of(plan, "waits", from.wait, window),
		.part = last_row_of(plan, "parts", from.part, window),
	};
}

/* Until it closes, a manual window reads as if the recording had stopped. One is open at a time. */
static int64_t find_open_window(struct tail_plan *plan, const struct capture_tail *tail,
				int64_t last)
{
	const int64_t newest =
		number_with(plan,
			    "SELECT max(w.id) FROM windows w JOIN threads t ON t.id = w.thread "
			    "WHERE w.id > ? AND w.id <= ? AND scope != 'thread' AND NOT pid",
			    VALUES(tail->read.window, last));

	return number_with(plan, "SELECT id FROM windows WHERE id = ? AND ended_by = 'stop'",
			   VALUES(newest ?: tail->open_window));
}

int capture_tail_skip(struct capture_tail *tail, struct error *error)
{
	struct tail_plan plan = {0};
	struct capture_tail *after = &plan.after;

	plan_begin(&plan, tail);
	after->read = end_of_capture(&plan);
	if (!number_of(&plan, "SELECT complete FROM progress"))
		after->open_window = find_open_window(&plan, tail, after->read.window);
	after->kept = number_with(&plan, "SELECT count(*) " ENDED_WINDOWS,
				  VALUES(0, after->read.window, after->open_window));

	const int status = capture_close(&plan.reader, error);

	if (!status)
		*tail = *after;
	return status;
}

static int compare_slices(const void *left, const void *right)
{
	return order(((const struct row_slice *)left)->last.window,
		     ((const struct row_slice *)right)->last.window);
}

/* A slice for each of the COUNT slowest windows since FROM, in the order that they ended. */
static void plan_slowest(struct tail_plan *plan, struct row_position from, uint64_t count,
			 struct tail_news *news)
{
	auto_finalize sqlite3_stmt *row =
		query_with(plan,
			   "SELECT id, duration_ns * (ended_by != 'abandoned') AS ns " ENDED_WINDOWS
			   " ORDER BY ns DESC LIMIT ?4 + 1",
			   VALUES(from.window, plan->after.read.window, plan->after.open_window,
				  (int64_t)count));

	while (capture_next(&plan->reader, row)) {
		if (plan->slices.count < count)
			vec_push(&plan->slices,
				 (struct row_slice){.last.window = sqlite3_column_int64(row, 0)});
		else
			news->slowest_left_out_ns = capture_amount(&plan->reader, row, 1);
	}
	vec_sort(&plan->slices, compare_slices);
	vec_for_each(slice, &plan->slices) {
		slice->after = end_of_window(plan, from, slice->last.window - 1);
		slice->last = from = end_of_window(plan, slice->after, slice->last.window);
	}
}

static int plan_read(struct tail_plan *plan, const struct capture_tail *tail,
		     const struct tail_options *options, struct tail_news *news,
		     struct error *error)
{
	struct capture_tail *after = &plan->after;

	plan_begin(plan, tail);
	after->read = end_of_capture(plan);
	news->has_more =
		!options->slowest && after->read.window > tail->read.window + WINDOWS_PER_READ;
	if (news->has_more)
		after->read = end_of_window(plan, tail->read, tail->read.window + WINDOWS_PER_READ);
	after->open_window =
		options->is_final ? 0 : find_open_window(plan, tail, after->read.window);

	const uint64_t ended =
		number_with(plan, "SELECT count(*) " ENDED_WINDOWS,
			    VALUES(tail->read.window, after->read.window, after->open_window));

	if (options->slowest && ended > options->slowest) {
		plan_slowest(plan, tail->read, options->slowest, news);
		news->left_out = ended - options->slowest;
	} else if (ended) {
		vec_push(&plan->slices, (struct row_slice){tail->read, after->read});
	}
	/* A manual window has no cause, so it needs none of its rows. */
	if (tail->open_window && tail->open_window != after->open_window)
		vec_push(&plan->slices, (struct row_slice){.after.window = tail->open_window - 1,
							   .last.window = tail->open_window});
	return capture_close(&plan->reader, error);
}

static int print_slice(const struct capture_tail *tail, const struct row_slice *slice,
		       struct line_style *style, FILE *out, uint64_t *count, struct error *error)
{
	const char *path = tail->path;
	const struct report_request request = {.paths = &path, .path_count = 1, .slice = slice};
	struct allowance allowance = {0};
	auto_with(selection_free) struct selection selection;

	return selection_load(&request, &allowance, &selection, error)
		       ?: lines_print(&selection, tail->open_window, style, out, count, error);
}

int capture_tail_read(struct capture_tail *tail, const struct tail_options *options,
		      struct tail_news *news, struct error *error)
{
	auto_with(tail_plan_free) struct tail_plan plan = {0};
	size_t size;
	FILE *out = open_memstream(&news->lines, &size);

	if (!out)
		return error_errno(error, "cannot read %s", tail->path);

	int status = plan_read(&plan, tail, options, news, error);

	vec_for_each(slice, &plan.slices)
		status = status
				 ?: print_slice(&plan.after, slice, options->style, out,
						&news->count, error);
	if (fclose(out) && !status)
		status = error_errno(error, "cannot read %s", tail->path);
	if (status)
		return status;
	*tail = plan.after;
	tail->kept += news->count + news->left_out;
	return 0;
}
