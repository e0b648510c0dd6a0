#include "report/html/periods.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "os/clock.h"
#include "report/html/tables.h"
#include "report/load/seen.h"

/* A day then has one for each minute. */
#define MOST_PERIODS 1500

struct page_period {
	uint32_t capture;
	uint64_t number; /* on the clock, in lengths */
	int64_t from;
	int64_t to;
	uint64_t seen;
	struct histogram histogram;
};

struct period_writer {
	struct seen_visitor visitor;
	const struct selection *selection;
	uint64_t length;
	FILE *out;
	size_t written;
	struct page_period period;
};

static void put_period(struct period_writer *writer)
{
	struct page_period *period = &writer->period;
	size_t written = 0;

	if (!period->seen)
		return;
	put_separator(writer->out, writer->written++);
	fprintf(writer->out,
		"{\"capture\":%u,\"span\":[%" PRId64 ",%" PRId64 "],\"seen\":%" PRIu64
		",\"max\":%" PRIu64 ",\"buckets\":[",
		period->capture, period->from, period->to, period->seen, period->histogram.max_ns);
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++) {
		if (!period->histogram.buckets[bucket])
			continue;
		put_separator(writer->out, written++);
		fprintf(writer->out, "%u,%" PRIu64, bucket, period->histogram.buckets[bucket]);
	}
	fputs("]}", writer->out);
	memset(period, 0, sizeof(*period));
}

static void add_windows(struct seen_visitor *visitor, const struct seen_slice *slice,
			const struct label_windows *windows)
{
	const uint32_t capture = slice->capture;
	struct period_writer *writer = container_of(visitor, struct period_writer, visitor);
	struct page_period *period = &writer->period;
	const struct report_capture *source = &writer->selection->captures.items[capture];
	const uint64_t started = source->started_realtime;
	const int64_t length = slice->span.to - slice->span.from;
	/* The page adds these to the capture's start, so they follow the steps of its clock. */
	const int64_t to = (int64_t)(time_of_day_in(source, slice->span.to) - started);
	const int64_t from = to - length;
	const uint64_t number = (started + (uint64_t)(from + (to - from) / 2)) / writer->length;

	if (capture != period->capture || number != period->number)
		put_period(writer);
	period->capture = capture;
	period->number = number;
	period->from = period->seen ? MIN(period->from, from) : from;
	period->to = period->seen ? MAX(period->to, to) : to;
	period->seen += windows->count;
	if (windows->bucket == NO_BUCKET)
		return;
	period->histogram.buckets[windows->bucket] += windows->count;
	period->histogram.max_ns = MAX(period->histogram.max_ns, windows->max_ns);
}

static uint64_t period_length(uint64_t recorded_ns)
{
	static const uint64_t seconds[] = {1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 86400};
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(seconds) && seconds[i] * NS_PER_S * MOST_PERIODS < recorded_ns)
		i++;
	return seconds[i] * NS_PER_S;
}

int page_periods_write(const struct selection *selection, FILE *out, struct error *error)
{
	struct period_writer writer = {
		.visitor = {.add = add_windows, .by_time = true},
		.selection = selection,
		.length = period_length(selection->rules.items[0].duration_ns),
		.out = out,
	};
	const int status = selection_scan_seen(selection, NO_INDEX, &writer.visitor, error);

	put_period(&writer);
	return status;
}
