#include "report/load/survey.h"

#include "capture/schema.h"
#include "report/load/filter.h"
#include "report/load/narrow.h"

/* An idle window is a hang from this many times the longest that closed. */
#define HANG_FACTOR 10
/* Closes are "nearly all" stray from this many for each that closed a window. */
#define STRAYS_PER_CLOSE 9
/* A recording may begin within a window, and each thread then has one stray close. */
#define LEAST_STRAYS 5

static int64_t number_of(struct loader *loader, const char *sql, int64_t parameter)
{
	auto_finalize sqlite3_stmt *query = capture_query(&loader->reader, sql);

	return capture_find(&loader->reader, query, parameter) ? sqlite3_column_int64(query, 0) : 0;
}

/* The first of a table's latest rows, if the request asks for only those. */
static int64_t first_wanted(const struct loader *loader, int64_t last_row)
{
	const int64_t latest = loader->request.latest_rows;

	return latest && last_row > latest ? last_row - latest + 1 : 0;
}

static void find_extent(struct loader *loader, struct row_extent *extent)
{
	static const char *const oldest_of_latest[] = {
		"SELECT id FROM windows ORDER BY id DESC LIMIT 1 OFFSET ?",
		"SELECT window FROM samples ORDER BY id DESC LIMIT 1 OFFSET ?",
		"SELECT window FROM waits ORDER BY id DESC LIMIT 1 OFFSET ?",
		"SELECT window FROM parts ORDER BY id DESC LIMIT 1 OFFSET ?",
	};
	const int64_t latest = loader->request.latest_rows;

	extent->last_window = number_of(loader, "SELECT max(id) FROM windows", 0);
	extent->last_sample = number_of(loader, "SELECT max(id) FROM samples", 0);
	extent->last_wait = number_of(loader, "SELECT max(id) FROM waits", 0);
	if (loader->selection->with_causes)
		extent->last_part = number_of(loader, "SELECT max(id) FROM parts", 0);
	extent->first_part = first_wanted(loader, extent->last_part);
	extent->first_sample = first_wanted(loader, extent->last_sample);
	extent->first_wait = first_wanted(loader, extent->last_wait);
	extent->has_counts = number_of(loader, "SELECT 1 FROM counts LIMIT 1", 0);
	for (size_t i = 0; latest && i < ARRAY_SIZE(oldest_of_latest); i++) {
		const int64_t oldest = number_of(loader, oldest_of_latest[i], latest);

		if (oldest > extent->first_window)
			extent->first_window = oldest;
	}
}

static void narrow_to_slice(const struct row_slice *slice, struct row_extent *extent)
{
	extent->first_window = slice->after.window + 1;
	extent->first_sample = slice->after.sample + 1;
	extent->first_wait = slice->after.wait + 1;
	extent->first_part = slice->after.part + 1;
	extent->last_window = slice->last.window;
	extent->last_sample = slice->last.sample;
	extent->last_wait = slice->last.wait;
	extent->last_part = slice->last.part;
}

static bool is_in_order(struct loader *loader, const char *table, int64_t first, int64_t last)
{
	auto_free char *sql = xasprintf(
		"SELECT window FROM %s WHERE id BETWEEN ? AND %ld ORDER BY id", table, last);
	struct capture_reader *reader = &loader->reader;
	auto_finalize sqlite3_stmt *row = capture_query(reader, sql);
	int64_t reached = INT64_MIN;

	for (bool more = capture_find(reader, row, first); more; more = capture_next(reader, row)) {
		const int64_t window = sqlite3_column_int64(row, 0);

		if (window < reached)
			return false;
		reached = window;
	}
	return true;
}

static void read_endings(struct loader *loader, struct row_extent *extent)
{
	enum {
		END,
		BASELINE,
		WIDE,
		DURATION,
		RUNNING,
		RUNNABLE,
		BLOCKED
	};
	struct capture_reader *reader = &loader->reader;
	const uint32_t rule = loader->selection->captures.items[loader->capture].rule;
	struct endings *endings = &loader->endings.items[rule];
	auto_finalize sqlite3_stmt *row = capture_query(
		reader, "SELECT ended_by, baseline, scope != 'thread', duration_ns, running_ns, "
			"runnable_ns, blocked_ns FROM windows "
			"WHERE id >= ? AND (ended_by != 'close' OR baseline)");

	for (bool more = capture_find(reader, row, extent->first_window); more;
	     more = capture_next(reader, row)) {
		const int end = capture_end_named(capture_text(row, END));
		const bool baseline = sqlite3_column_int(row, BASELINE);
		const bool wide = sqlite3_column_int(row, WIDE);
		const uint64_t duration_ns = capture_amount(reader, row, DURATION);
		const struct pg_times times = {
			.running = capture_amount(reader, row, RUNNING),
			.runnable = capture_amount(reader, row, RUNNABLE),
			.blocked = capture_amount(reader, row, BLOCKED),
		};

		extent->shares_samples |= wide && (baseline || end == PG_END_ABANDONED);
		if (baseline || end < 0)
			continue;
		/* The histogram never had an abandoned one. */
		if (end == PG_END_ABANDONED)
			loader->selection->rules.items[rule].abandoned++;
		else
			histogram_add(&endings->unclosed, duration_ns);
		if (!wide && ended_idle(end, &times))
			histogram_add(&endings->idle, duration_ns);
	}
}

void load_survey(struct loader *loader)
{
	struct row_extent *extent = &loader->files.items[loader->capture].extent;

	find_extent(loader, extent);
	if (loader->request.slice)
		narrow_to_slice(loader->request.slice, extent);
	extent->waits_in_order =
		is_in_order(loader, "waits", extent->first_wait, extent->last_wait);
	extent->parts_in_order =
		extent->last_part &&
		is_in_order(loader, "parts", extent->first_part, extent->last_part);
	read_endings(loader, extent);
	/* The window that holds a shared sample may be one that the filter leaves out. */
	extent->shares_samples |=
		loader->request.from_user && filter_narrows(&loader->request.filter);
	if (loader->request.filter.window)
		extent->first_window = extent->last_window = loader->request.filter.window;
}

static uint64_t less(uint64_t amount, uint64_t part)
{
	return amount > part ? amount - part : 0;
}

static void find_hang_length(struct report_rule *rule, const struct endings *endings)
{
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++) {
		const uint64_t closed =
			less(rule->histogram.buckets[bucket], endings->unclosed.buckets[bucket]);

		rule->closed += closed;
		/* The start of a bucket, so that it divides the histogram as it does the rows. */
		if (closed)
			rule->hang_ns = histogram_low(
				pg_bucket_of(HANG_FACTOR * histogram_low(bucket + 1)));
	}
}

static void check_pairing(struct report_rule *rule, struct trigger_side opening)
{
	/* Where a condition turned an open down, its close is meant to find nothing. */
	const uint64_t strays = less(rule->counters.value[COUNTER_STRAY_CLOSES],
				     less(opening.hits, opening.matches));

	rule->stray_closes = rule->counters.value[COUNTER_STRAY_CLOSES];
	rule->unpaired = strays >= LEAST_STRAYS && strays / STRAYS_PER_CLOSE >= rule->closed;
	/* That, and no hang, is then why none closed. */
	if (rule->unpaired && !rule->closed)
		rule->hang_ns = histogram_low(PG_BUCKETS - 1);
}

/*
 * Those that were not kept are only missing from the histogram. A running recorder reads that and
 * the counters a moment apart, so in a capture that is not a whole recording a few mean nothing.
 */
static void count_unkept_abandoned(const struct selection *selection, uint32_t index,
				   struct report_rule *rule)
{
	const uint64_t *counter = rule->counters.value;
	const uint64_t ended = counter[COUNTER_WINDOWS_KEPT] + counter[COUNTER_WINDOWS_TOO_FAST] +
			       counter[COUNTER_WINDOWS_OVER_LIMIT];
	const uint64_t missing = less(ended, histogram_count(&rule->histogram));
	bool is_whole = !rule->name && !selection->filter.range.to;

	vec_for_each(capture, &selection->captures)
		is_whole &= capture->rule != index || capture->complete;
	if (missing > rule->abandoned && (is_whole || missing > 10 + ended / 100))
		rule->abandoned = missing;
}

static void take_out_idle(struct report_rule *rule, struct endings *endings)
{
	struct histogram *histogram = &rule->histogram;
	const unsigned int longest = pg_bucket_of(histogram->max_ns);

	for (unsigned int bucket = 0; bucket < pg_bucket_of(rule->hang_ns); bucket++) {
		const uint64_t idle = endings->idle.buckets[bucket];

		rule->still_open += idle;
		histogram->buckets[bucket] = less(histogram->buckets[bucket], idle);
		endings->max_is_rough |= idle && bucket == longest;
	}
	if (endings->max_is_rough)
		histogram->max_ns = histogram_percentile(histogram, 1);
}

void settle_endings(struct loader *loader)
{
	struct selection *selection = loader->selection;

	for (uint32_t index = 0; index < selection->rules.count; index++) {
		struct report_rule *rule = &selection->rules.items[index];
		const struct trigger_side closing = side_of(selection, index, false);

		/* The histogram also has those too fast to keep, however they ended. */
		if (!closing.text || closing.matches)
			find_hang_length(rule, &loader->endings.items[index]);
		check_pairing(rule, side_of(selection, index, true));
	}
	settle_narrowed(loader);
	for (uint32_t index = 0; index < selection->rules.count; index++) {
		struct report_rule *rule = &selection->rules.items[index];

		/* Labels count their own. */
		if (!selection->filter.label)
			count_unkept_abandoned(selection, index, rule);
		take_out_idle(rule, &loader->endings.items[index]);
	}
}
