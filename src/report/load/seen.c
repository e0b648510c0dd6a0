#include "report/load/seen.h"

#include <sys/param.h>

#include "capture/buckets.h"
#include "model/label_tally.h"

struct seen_scan {
	struct loader *loader;
	struct capture_reader *reader;
	const struct report_filter *filter;
	struct seen_visitor *visitor;
	struct time_span range;
	bool reads_labels;
	struct seen_slice slice;
	struct map kept; /* of a slice that the range cuts: how many, by label and bucket */
	struct count_precision precision;
};

static const struct report_capture *open_capture(const struct loader *loader)
{
	return &loader->selection->captures.items[loader->capture];
}

bool range_cuts_capture(const struct loader *loader)
{
	const struct report_capture *capture = open_capture(loader);
	const struct time_span range = filter_span(&loader->request.filter, capture);

	return range.from > 0 || range.to < (int64_t)capture->duration_ns;
}

static bool is_within(struct time_span slice, struct time_span range)
{
	return slice.from >= range.from && slice.to <= range.to;
}

/* Ranges that follow one another share no slice, unless they are the shorter. */
bool slice_is_counted(struct time_span slice, struct time_span range)
{
	const int64_t shared = MIN(slice.to, range.to) - MAX(slice.from, range.from);

	if (range.to - range.from < slice.to - slice.from && shared >= (range.to - range.from) / 2)
		return shared > 0;
	return span_has(range, slice.to - (slice.to - slice.from) / 2);
}

static void give(struct seen_scan *scan, const char *label, struct label_windows windows)
{
	if (!windows.count || scan->reader->failure)
		return;
	if (!filter_takes_group(scan->filter, label)) {
		scan->precision.of_unknown_label += label ? 0 : windows.count;
		return;
	}
	windows.count = load_summand(scan->loader, windows.count);
	scan->slice.label = scan->visitor->by_label ? label : NULL;
	scan->visitor->add(scan->visitor, &scan->slice, &windows);
}

static uint64_t key_of(const char *label, uint32_t bucket)
{
	return hash_text(bucket, label);
}

/* Gives those of the kept windows that ended in the slice, and in the range. It counts them all. */
static void read_kept(struct seen_scan *scan, struct time_span slice)
{
	enum {
		END,
		DURATION,
		ABANDONED,
		LABEL
	};
	auto_finalize sqlite3_stmt *row =
		capture_query(scan->reader, "SELECT start_ns + duration_ns AS end_ns, duration_ns, "
					    "ended_by = 'abandoned', label FROM windows "
					    "WHERE end_ns > ? AND end_ns <= ? AND NOT baseline");

	if (row) {
		sqlite3_bind_int64(row, 1, slice.from);
		sqlite3_bind_int64(row, 2, slice.to);
	}
	while (capture_next(scan->reader, row)) {
		const int64_t end = sqlite3_column_int64(row, END);
		const uint64_t ns = capture_amount(scan->reader, row, DURATION);
		const struct label_windows window =
			sqlite3_column_int(row, ABANDONED)
				? (struct label_windows){.bucket = NO_BUCKET, .count = 1}
				: (struct label_windows){pg_bucket_of(ns), 1, ns, ns};
		auto_free char *group = scan->reads_labels && capture_text(row, LABEL)
						? label_group(capture_text(row, LABEL))
						: NULL;
		const uint64_t key = key_of(group, window.bucket);
		uint64_t count;

		if (open_capture(scan->loader)->has_slices)
			numbers_put(&scan->kept, key,
				    numbers_get(&scan->kept, key, &count) ? count + 1 : 1);
		if (!span_has(scan->range, end))
			continue;
		scan->slice.span = (struct time_span){end - 1, end};
		give(scan, group, window);
	}
}

/* How far the range's ends must move for SLICE to be wholly in it, or wholly out. */
static uint64_t error_of(struct time_span slice, struct time_span range)
{
	if (slice_is_counted(slice, range))
		return MAX(range.from - slice.from, slice.to - range.to);
	return MIN(slice.to, range.to) - MAX(slice.from, range.from);
}

static void give_unkept(struct seen_scan *scan, const char *label, struct label_windows windows)
{
	const struct time_span slice = scan->slice.span;
	uint64_t kept;

	if (numbers_get(&scan->kept, key_of(label, windows.bucket), &kept)) {
		windows.count -= MIN(kept, windows.count);
		windows.max_ns = 0;
	}
	if (windows.bucket != NO_BUCKET) {
		const uint64_t middle = histogram_middle(windows.bucket);

		windows.sum_ns = windows.count * middle;
		windows.max_ns =
			pg_bucket_of(windows.max_ns) == windows.bucket ? windows.max_ns : middle;
	}
	if (windows.count && filter_takes_group(scan->filter, label))
		scan->precision.edge_ns =
			MAX(scan->precision.edge_ns, error_of(slice, scan->range));
	if (slice_is_counted(slice, scan->range))
		give(scan, label, windows);
}

#define SLICE_COLUMNS "start_ns, end_ns, sum_ns, max_ns, buckets"
#define SLICE_CHOICE " WHERE end_ns > ?1 AND start_ns <= ?2 ORDER BY s.id"

enum {
	L_START,
	L_END,
	L_SUM,
	L_MAX,
	L_BUCKETS,
	L_SEEN,
	L_LABEL
};

static void read_slice_row(struct seen_scan *scan, sqlite3_stmt *row)
{
	const char *label = capture_text(row, L_LABEL);
	const uint64_t max_ns = capture_amount(scan->reader, row, L_MAX);
	void (*pass)(struct seen_scan *, const char *, struct label_windows) =
		is_within(scan->slice.span, scan->range) ? give : give_unkept;
	struct bucket_cursor cursor = {.at = sqlite3_column_blob(row, L_BUCKETS)};
	struct label_windows windows = {.sum_ns = capture_amount(scan->reader, row, L_SUM)};
	uint64_t abandoned = capture_amount(scan->reader, row, L_SEEN);

	cursor.left = sqlite3_column_bytes(row, L_BUCKETS);
	while (buckets_next(&cursor, &windows.bucket, &windows.count)) {
		windows.max_ns = cursor.left ? 0 : max_ns;
		pass(scan, label, windows);
		windows.sum_ns = 0;
		abandoned -= MIN(abandoned, windows.count);
	}
	if (cursor.is_malformed)
		capture_damaged(scan->reader, "the buckets of a slice are malformed");
	pass(scan, label, (struct label_windows){.bucket = NO_BUCKET, .count = abandoned});
}

static void read_slices(struct seen_scan *scan)
{
	auto_finalize sqlite3_stmt *row = capture_query(
		scan->reader, scan->reads_labels
				      ? "SELECT " SLICE_COLUMNS ", seen, name FROM label_slices s "
					"LEFT JOIN label_names n ON n.id = label" SLICE_CHOICE
				      : "SELECT " SLICE_COLUMNS
					", 0, NULL FROM slices s" SLICE_CHOICE);
	struct time_span reached = {INT64_MIN, INT64_MIN};

	if (row) {
		sqlite3_bind_int64(row, 1, scan->range.from);
		sqlite3_bind_int64(row, 2, scan->range.to);
	}
	while (capture_next(scan->reader, row)) {
		const struct time_span slice = {capture_time(scan->reader, row, L_START),
						capture_time(scan->reader, row, L_END)};

		/* A live capture has grown since it was loaded. */
		if (slice.from > (int64_t)open_capture(scan->loader)->duration_ns)
			break;
		if (slice.from != reached.from || slice.to != reached.to) {
			if (slice.from < reached.to || slice.to < slice.from)
				capture_damaged(scan->reader, "its slices are out of order");
			map_free(&scan->kept);
			if (!is_within(slice, scan->range))
				read_kept(scan, slice);
		}
		scan->slice.span = reached = slice;
		read_slice_row(scan, row);
	}
	map_free(&scan->kept);
}

/* BUCKETS gives the low_ns and the windows of each. ALL has the label's count, sum and maximum. */
static void give_buckets(struct seen_scan *scan, const char *label, struct label_windows all,
			 sqlite3_stmt *buckets, int64_t id)
{
	for (bool more = capture_find(scan->reader, buckets, id); more;
	     more = capture_next(scan->reader, buckets)) {
		const struct label_windows windows = {
			pg_bucket_of(capture_amount(scan->reader, buckets, 0)),
			MIN(capture_amount(scan->reader, buckets, 1), all.count), all.sum_ns,
			all.max_ns};

		give(scan, label, windows);
		all.count -= windows.count;
		all.sum_ns = windows.count ? 0 : all.sum_ns;
	}
	if (scan->reads_labels)
		give(scan, label, (struct label_windows){.bucket = NO_BUCKET, .count = all.count});
}

static void read_totals(struct seen_scan *scan)
{
	auto_finalize sqlite3_stmt *row = capture_query(
		scan->reader,
		scan->reads_labels
			? "SELECT id, label, seen, sum_ns, max_ns FROM labels"
			: "SELECT 0, NULL, 1 << 60, window_sum_ns, window_max_ns FROM progress "
			  "LIMIT 1");
	auto_finalize sqlite3_stmt *buckets = capture_query(
		scan->reader,
		scan->reads_labels ? "SELECT low_ns, windows FROM label_histogram WHERE label = ?"
				   : "SELECT low_ns, windows FROM histogram");

	while (capture_next(scan->reader, row))
		give_buckets(scan, capture_text(row, 1),
			     (struct label_windows){NO_BUCKET, capture_amount(scan->reader, row, 2),
						    capture_amount(scan->reader, row, 3),
						    capture_amount(scan->reader, row, 4)},
			     buckets, sqlite3_column_int64(row, 0));
}

static bool has_labelled_window(struct seen_scan *scan)
{
	auto_finalize sqlite3_stmt *row =
		capture_query(scan->reader, "SELECT 1 FROM windows WHERE label NOT NULL");

	return capture_next(scan->reader, row);
}

/* The capture counted its windows neither by time nor by label, or not in the way that is asked. */
static void read_unsliced(struct seen_scan *scan, bool is_cut)
{
	static const struct report_filter none;
	const struct report_capture *capture = open_capture(scan->loader);

	if (capture->kept_all) {
		read_kept(scan, scan->range);
		map_free(&scan->kept);
		return;
	}
	if (scan->reads_labels && !capture->counts_labels) {
		if (scan->visitor->by_label || !has_labelled_window(scan))
			return;
		scan->precision.of_every_label = 1;
		scan->reads_labels = false;
		scan->filter = &none;
	}
	scan->precision.of_whole_capture = is_cut;
	read_totals(scan);
}

struct count_precision load_seen(struct loader *loader, struct seen_visitor *visitor)
{
	const struct report_capture *capture = open_capture(loader);
	const struct report_filter *filter = &loader->request.filter;
	const bool is_cut = range_cuts_capture(loader);
	struct seen_scan scan = {
		.loader = loader,
		.reader = &loader->reader,
		.filter = filter,
		.visitor = visitor,
		.range = filter_span(filter, capture),
		.reads_labels = visitor->by_label || filter->label,
		.slice = {loader->capture, {0, (int64_t)capture->duration_ns}, NULL},
	};
	const bool lacks_labels = scan.reads_labels && !capture->counts_labels;

	if (is_cut && !capture->covered_ns)
		read_kept(&scan, scan.range);
	else if (lacks_labels || (is_cut && !capture->has_slices))
		read_unsliced(&scan, is_cut);
	else if (capture->has_slices && (is_cut || visitor->by_time))
		read_slices(&scan);
	else
		read_totals(&scan);
	map_free(&scan.kept);
	return scan.precision;
}

int selection_scan_seen(const struct selection *selection, uint32_t rule,
			struct seen_visitor *visitor, struct error *error)
{
	struct loader *loader = selection->loader;
	int status = 0;

	for (uint32_t i = 0; !status && i < selection->captures.count; i++) {
		if (rule != NO_INDEX && selection->captures.items[i].rule != rule)
			continue;
		loader_reopen(loader, i);
		load_seen(loader, visitor);
		status = loader_status(loader, error);
	}
	loader_rest(loader);
	return status;
}
