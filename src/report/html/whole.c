#include "report/html/whole.h"

#include <inttypes.h>

#include "report/html/summary.h"

/* Past so many stacks, those under this part of the total are sampled. */
#define MOST_STACKS 50000

struct profile_writer {
	struct page_tables *tables;
	FILE *out;
	uint64_t least; /* weight that is written by itself */
	size_t written;
	uint64_t samples;
	/* Lighter shares gather here, and go to the one that makes them heavy enough. */
	struct share gathered[STATE_COUNT];
};

static void put_gathered(struct profile_writer *writer, struct share *share)
{
	if (!share->weight)
		return;
	put_separator(writer->out, writer->written++);
	fprintf(writer->out, "[%" PRId64 ",%u,%" PRIu64 "]",
		page_trace_of_share(writer->tables, share), share->state, share->weight);
	share->weight = 0;
}

static void put_share(struct profile_writer *writer, struct share share)
{
	struct share *gathered = &writer->gathered[share.state];

	writer->samples += is_sample(&share) ? share.count : 0;
	if (share.weight >= writer->least) {
		put_gathered(writer, &share);
		return;
	}
	share.weight += gathered->weight;
	*gathered = share;
	if (gathered->weight >= writer->least)
		put_gathered(writer, gathered);
}

static struct profile_writer begin_profile(struct page_tables *tables, size_t stacks,
					   uint64_t total, FILE *out)
{
	fputs("{\"weights\":[", out);
	return (struct profile_writer){tables, out,
				       .least = stacks > MOST_STACKS ? total / MOST_STACKS : 0};
}

static void end_profile(struct profile_writer *writer)
{
	for (enum thread_state state = 0; state < STATE_COUNT; state++)
		put_gathered(writer, &writer->gathered[state]);
	fprintf(writer->out, "],\"samples\":%" PRIu64 "}", writer->samples);
}

/* EVENT is NO_INDEX for wall time. */
static void put_profile(struct page_tables *tables, uint32_t event, FILE *out)
{
	struct selection of_event = *tables->selection;
	uint64_t total = 0;
	size_t stacks = 0;

	of_event.event = event;
	for (struct share_walk walk = {.selection = &of_event}; shares_next(&walk); stacks++)
		total += walk.share.weight;

	struct profile_writer writer = begin_profile(tables, stacks, total, out);

	for (struct share_walk walk = {.selection = &of_event}; shares_next(&walk);)
		put_share(&writer, walk.share);
	end_profile(&writer);
}

static void put_history(struct page_tables *tables, FILE *out)
{
	const struct report_before *before = &tables->selection->before;
	struct profile_writer writer =
		begin_profile(tables, before->sums.count, before->time_ns, out);

	vec_for_each(share, &before->sums)
		put_share(&writer, *share);
	end_profile(&writer);
}

void page_whole_write(struct page_tables *tables, const struct page_listing *listing, FILE *out)
{
	const struct selection *selection = tables->selection;
	const struct report_totals *totals = &selection->totals;
	json_auto_t *figures = json_pack(
		"{sI sI sI so}", "allOver", (json_int_t)listing->thresholds[STRATUM_SLOWEST],
		"abandoned", totals->rankings[EXCLUDED_ABANDONED].candidates, "stillOpen",
		totals->rankings[EXCLUDED_STILL_OPEN].candidates, "times",
		times_json(&totals->merged_times));

	fputs("{", out);
	json_dumpf(figures, out, JSON_COMPACT | JSON_EMBED);
	fputs(",\"profiles\":[", out);
	put_history(tables, out);
	fputs(",", out);
	put_profile(tables, NO_INDEX, out);
	for (uint32_t event = 0; event < selection->events.count; event++) {
		fputs(",", out);
		put_profile(tables, event, out);
	}
	fputs("]}", out);
}
