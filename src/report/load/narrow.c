#include "report/load/narrow.h"

#include <string.h>
#include <sys/param.h>

#include "capture/schema.h"
#include "model/label_tally.h"
#include "report/load/seen.h"

struct seen_sum {
	struct seen_visitor visitor;
	struct label_rest windows;
};

/* A capture's kept windows. */
struct kept_counts {
	uint64_t in_range;
	uint64_t of_label;
	uint64_t chosen;
};

static uint64_t less(uint64_t amount, uint64_t part)
{
	return amount - MIN(amount, part);
}

static void add_seen(struct seen_visitor *visitor, const struct seen_slice *slice,
		     const struct label_windows *windows)
{
	(void)slice;
	label_rest_add(&container_of(visitor, struct seen_sum, visitor)->windows, windows);
}

static bool is_counted_by_label(const struct report_filter *filter, const char *raw)
{
	auto_free char *group = filter->label ? label_group(raw) : NULL;

	return filter_takes_group(filter, group);
}

static struct kept_counts count_kept(struct loader *loader, struct narrowed_rule *narrowed)
{
	enum {
		START,
		DURATION,
		MANUAL,
		LABEL,
		CLIENT,
		END,
		RUNNING,
		RUNNABLE,
		BLOCKED,
		ID
	};
	struct capture_reader *reader = &loader->reader;
	const struct report_filter *filter = &loader->request.filter;
	struct selection *selection = loader->selection;
	const struct report_capture *capture = &selection->captures.items[loader->capture];
	const struct time_span range = filter_span(filter, capture);
	auto_finalize sqlite3_stmt *row = capture_query(
		reader,
		"SELECT start_ns, duration_ns, CASE WHEN scope != 'thread' THEN "
		"(SELECT NOT pid FROM threads t WHERE t.id = thread) END, label, client_ns, "
		"ended_by, running_ns, runnable_ns, blocked_ns, id FROM windows "
		"WHERE start_ns + duration_ns > ? AND NOT baseline");
	struct kept_counts kept = {0};

	for (bool more = capture_find(reader, row, range.from); more;
	     more = capture_next(reader, row)) {
		const int64_t start = capture_time(reader, row, START);
		const uint64_t ns = capture_amount(reader, row, DURATION);
		const bool in_range =
			span_has_window(range, start, ns, sqlite3_column_int(row, MANUAL));

		kept.in_range += in_range;
		if (start > range.to || !filter_takes_label(filter, capture_text(row, LABEL)))
			continue;

		const bool is_slow =
			filter_takes_duration(filter, ns, capture_amount(reader, row, CLIENT));
		const int end = capture_end_named(capture_text(row, END));
		const struct pg_times times = {.running = capture_amount(reader, row, RUNNING),
					       .runnable = capture_amount(reader, row, RUNNABLE),
					       .blocked = capture_amount(reader, row, BLOCKED)};

		if (!in_range && is_slow && end != PG_END_ABANDONED && !ended_idle(end, &times) &&
		    ns > selection->overrun_ns) {
			selection->overrun =
				window_uid_of(capture->tag, sqlite3_column_int64(row, ID));
			selection->overrun_ns = ns;
		}
		if (!in_range)
			continue;
		kept.of_label++;
		kept.chosen += is_slow;
		narrowed->abandoned += end == PG_END_ABANDONED;
		if (!is_counted_by_label(filter, capture_text(row, LABEL)))
			selection->precision.by_literals++;
		else if (end >= 0 && ended_idle(end, &times))
			histogram_add(&narrowed->idle, ns);
		else if (end != PG_END_ABANDONED)
			narrowed->longest_ns = MAX(narrowed->longest_ns, ns);
	}
	return kept;
}

/* -1 if the capture is older than that counter. */
static int column_of(sqlite3_stmt *row, enum counter counter)
{
	int column = sqlite3_column_count(row) - 1;

	while (column >= 0 && strcmp(sqlite3_column_name(row, column), counter_info[counter].name))
		column--;
	return column;
}

static struct counters counters_of_slices(struct loader *loader, struct time_span range)
{
	struct capture_reader *reader = &loader->reader;
	auto_finalize sqlite3_stmt *row =
		capture_query(reader, "SELECT start_ns, end_ns, * FROM slices WHERE end_ns > ?");
	struct counters counters = {0};
	int columns[COUNTER_COUNT];

	for (int i = 0; i < COUNTER_COUNT; i++)
		columns[i] = column_of(row, i);
	for (bool more = capture_find(reader, row, range.from); more;
	     more = capture_next(reader, row)) {
		const struct time_span slice = {capture_time(reader, row, 0),
						capture_time(reader, row, 1)};

		if (slice.from > range.to)
			break;
		for (int i = 0; slice_is_counted(slice, range) && i < COUNTER_COUNT; i++)
			counters.value[i] +=
				columns[i] < 0 ? 0 : load_amount(loader, row, columns[i]);
	}
	return counters;
}

/* Of the windows of some labels, only their number is known, and not why they were not kept. */
static void count_of_label(struct loader *loader, uint64_t seen, uint64_t *value)
{
	struct count_precision *precision = &loader->selection->precision;

	precision->hides_outcomes |= value[COUNTER_WINDOWS_OVER_LIMIT] ||
				     value[COUNTER_WINDOWS_OVER_BUDGET] ||
				     value[COUNTER_WINDOWS_LOST];
	precision->missed += value[COUNTER_WINDOWS_OVER_BUDGET] + value[COUNTER_WINDOWS_LOST];
	value[COUNTER_WINDOWS_OVER_LIMIT] = 0;
	value[COUNTER_WINDOWS_OVER_BUDGET] = 0;
	value[COUNTER_WINDOWS_LOST] = 0;
	value[COUNTER_WINDOWS_TOO_FAST] = less(seen, value[COUNTER_WINDOWS_KEPT]);
}

static void add_precision(struct count_precision *sum, const struct count_precision *part)
{
	sum->edge_ns = MAX(sum->edge_ns, part->edge_ns);
	sum->of_whole_capture += part->of_whole_capture;
	sum->of_every_label += part->of_every_label;
	sum->of_unknown_label += part->of_unknown_label;
	sum->hides_outcomes |= part->of_whole_capture || part->of_every_label;
}

static void narrow_capture(struct loader *loader, struct report_capture *capture)
{
	const struct report_filter *filter = &loader->request.filter;
	struct narrowed_rule *narrowed = &loader->narrowed.items[capture->rule];
	struct seen_sum seen = {.visitor.add = add_seen};
	const struct count_precision precision = load_seen(loader, &seen.visitor);
	const struct kept_counts kept = count_kept(loader, narrowed);
	struct counters counters = loader->counters;
	uint64_t *value = counters.value;

	if (range_cuts_capture(loader) && capture->has_slices)
		counters = counters_of_slices(loader, filter_span(filter, capture));
	else if (range_cuts_capture(loader) && !capture->covered_ns)
		counters = (struct counters){0};

	const uint64_t all_kept = precision.of_whole_capture ? value[COUNTER_WINDOWS_KEPT] : 0;

	value[COUNTER_WINDOWS_KEPT] = kept.of_label;
	if (filter->label)
		count_of_label(loader,
			       histogram_count(&seen.windows.histogram) + seen.windows.abandoned,
			       value);
	else
		value[COUNTER_WINDOWS_TOO_FAST] += less(all_kept, kept.in_range);
	value[COUNTER_WINDOWS_TOO_FAST] += kept.of_label - kept.chosen;
	value[COUNTER_WINDOWS_KEPT] = kept.chosen;
	if (!capture->covered_ns && !kept.in_range)
		loader->files.items[loader->capture].extent = (struct row_extent){0};
	counters_add(&narrowed->counters, &counters);
	label_rest_merge(&narrowed->seen, &seen.windows);
	narrowed->duration_ns += capture->covered_ns;
	add_precision(&loader->selection->precision, &precision);
}

void load_narrowed(struct loader *loader)
{
	struct selection *selection = loader->selection;
	struct report_capture *capture = &selection->captures.items[loader->capture];
	const struct time_span range = filter_span(&loader->request.filter, capture);
	const int64_t covered = MIN(range.to, (int64_t)capture->duration_ns) - MAX(range.from, 0);
	struct seen_sum unused = {.visitor = {add_seen, .by_time = true}};

	capture->covered_ns = MAX(covered, 0);
	if (filter_narrows(&loader->request.filter)) {
		if (capture->rule == loader->narrowed.count) {
			load_charge(loader, sizeof(struct narrowed_rule));
			vec_push(&loader->narrowed, (struct narrowed_rule){0});
		}
		narrow_capture(loader, capture);
	}
	if (!loader->request.from_user)
		return;

	/* Formats read these as they write, when it is too late to skip a damaged capture. */
	load_seen(loader, &unused.visitor);
	unused.visitor = (struct seen_visitor){add_seen, .by_label = capture->counts_labels};
	selection->precision.label_edge_ns =
		MAX(selection->precision.label_edge_ns, load_seen(loader, &unused.visitor).edge_ns);
}

void settle_narrowed(struct loader *loader)
{
	struct selection *selection = loader->selection;

	if (!filter_narrows(&loader->request.filter))
		return;
	selection->counters = (struct counters){0};
	for (size_t i = 0; i < loader->narrowed.count; i++) {
		const struct narrowed_rule *narrowed = &loader->narrowed.items[i];
		struct report_rule *rule = &selection->rules.items[i];
		struct endings *endings = &loader->endings.items[i];

		rule->counters = narrowed->counters;
		rule->histogram = narrowed->seen.histogram;
		/* A request may be counted a little after its end, and so in a later slice. */
		if (histogram_count(&rule->histogram))
			rule->histogram.max_ns = MAX(rule->histogram.max_ns, narrowed->longest_ns);
		rule->duration_ns = narrowed->duration_ns;
		rule->abandoned = MAX(narrowed->abandoned, narrowed->seen.abandoned);
		endings->idle = narrowed->idle;
		counters_add(&selection->counters, &rule->counters);
	}
}
