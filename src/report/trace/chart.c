#include "report/trace/chart.h"

#include "report/common/cause_words.h"

/* A longer chart is written in pieces, and its outer slices are cut there. */
#define MAX_SLICES 65536

enum row_kind {
	ROW_REASON,
	ROW_FUNCTION,
	ROW_WAITS_FOR,
};

struct chart_slice {
	enum row_kind kind;
	uint32_t index; /* a reason, a function or a comm */
	uint32_t resource;
	uint32_t quota;
	uint32_t other; /* the comm of whom it waited for, or NO_INDEX */
	struct ticks time;
};

static const char *category_of(enum reason reason)
{
	switch (reason) {
	case REASON_CPU:
		return state_name(STATE_RUNNING);
	case REASON_UNSAMPLED:
		return state_name(STATE_UNSAMPLED);
	case REASON_PROBE:
		return reason_name(reason);
	default:
		return "wait";
	}
}

static void put_reason(const struct chart *chart, const struct chart_slice *slice)
{
	const struct selection *selection = chart->selection;
	const struct report_link link = {
		.reason = slice->index, .resource = slice->resource, .quota = slice->quota};
	auto_free char *words = reason_in_words(selection, &link);
	const char *resource =
		link.resource == NO_INDEX ? NULL : selection->resources.items[link.resource].raw;
	const char *other =
		slice->other == NO_INDEX ? NULL : selection->comms.items[slice->other].raw;

	put_slice(chart->writer, chart->track, slice->time, category_of(link.reason), words,
		  json_pack("{ss ss* ss*}", "reason", reason_name(link.reason), "resource",
			    resource, "waits_for", other));
}

/* speedscope takes the arguments for a part of the name, so a function has none. */
static void put_row(const struct chart *chart, const struct chart_slice *slice)
{
	const struct selection *selection = chart->selection;

	if (slice->kind == ROW_REASON) {
		put_reason(chart, slice);
	} else if (slice->kind == ROW_FUNCTION) {
		const struct report_function *function = &selection->functions.items[slice->index];

		put_slice(chart->writer, chart->track, slice->time,
			  function->kernel ? "kernel" : "user", function->name, NULL);
	} else {
		auto_free char *frame = waits_for_frame(selection->comms.items[slice->index].text);

		put_slice(chart->writer, chart->track, slice->time, "chain", frame, NULL);
	}
}

static void close_from(struct chart *chart, size_t depth)
{
	while (chart->open.count > depth)
		chart->slices.items[chart->open.items[--chart->open.count]].time.end =
			chart->reached;
}

void chart_flush(struct chart *chart)
{
	close_from(chart, 0);
	vec_for_each(slice, &chart->slices)
		put_row(chart, slice);
	chart->slices.count = 0;
}

void chart_begin(struct chart *chart, struct track track, uint64_t tick)
{
	if (tick != chart->reached || track.pid != chart->track.pid ||
	    track.tid != chart->track.tid || chart->slices.count >= MAX_SLICES)
		chart_flush(chart);
	chart->track = track;
	chart->reached = tick;
	chart->depth = 0;
}

static bool is_same_row(const struct chart_slice *a, const struct chart_slice *b)
{
	return a->kind == b->kind && a->index == b->index && a->resource == b->resource &&
	       a->quota == b->quota && a->other == b->other;
}

static void add_row(struct chart *chart, struct chart_slice row)
{
	const size_t depth = chart->depth++;

	if (depth < chart->open.count &&
	    is_same_row(&chart->slices.items[chart->open.items[depth]], &row))
		return;
	close_from(chart, depth);
	row.time.start = chart->reached;
	vec_push(&chart->open, chart->slices.count);
	vec_push(&chart->slices, row);
}

void chart_reason(struct chart *chart, const struct report_link *link)
{
	const uint32_t other = link->next == NO_INDEX
				       ? NO_INDEX
				       : chart->selection->links.items[link->next].thread.comm;

	add_row(chart, (struct chart_slice){.kind = ROW_REASON,
					    .index = link->reason,
					    .resource = link->resource,
					    .quota = link->quota,
					    .other = other});
}

void chart_stack(struct chart *chart, uint32_t stack)
{
	const struct selection *selection = chart->selection;

	if (stack == NO_INDEX)
		return;
	span_for_each(function, &selection->path_functions,
		      selection->paths.items[stack_path(selection, stack)].functions)
		add_row(chart, (struct chart_slice){.kind = ROW_FUNCTION, .index = *function});
}

void chart_waits_for(struct chart *chart, struct report_thread thread)
{
	add_row(chart, (struct chart_slice){.kind = ROW_WAITS_FOR, .index = thread.comm});
}

void chart_end(struct chart *chart, uint64_t tick)
{
	close_from(chart, chart->depth);
	chart->reached = tick;
}

void chart_free(struct chart *chart)
{
	vec_free(&chart->slices);
	vec_free(&chart->open);
}
