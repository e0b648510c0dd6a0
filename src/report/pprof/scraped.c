/*
 * Pyroscope makes a series of each set of labels, so none names a window or a thread id. It also
 * refuses a large profile whole. Such a one gives up its lines first, and then more and more of its
 * lightest labels and calls, whose weight stays with their callers.
 */
#include "report/pprof/scraped.h"

#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "report/common/tally.h"
#include "report/load/reread.h"
#include "report/pprof/encoder.h"

/* Pyroscope's defaults. The bytes are counted before compression. */
#define MAX_SAMPLES 16000
#define MAX_BYTES (4 << 20)

#define MERGED "[merged]"
/* A label multiplies the stacks under it, so it must be this much heavier than a call to stay. */
#define LABEL_FACTOR 16
/* Bounds the memory: past this many samples, new ones have their label merged as they are read. */
#define MAX_LABELLED_SAMPLES (16UL * MAX_SAMPLES)

/* Beside the indexes of labels and thread names. */
#define NO_LABEL NO_INDEX
#define MERGED_NAME (NO_INDEX - 1)

struct summed_sample {
	struct share share; /* of its thread, only the comm counts */
	uint32_t label;
	uint32_t depth; /* in a merged profile: how many outer functions of its path it shows */
};

struct summed_samples {
	VEC(struct summed_sample) list;
	struct map indexes;
};

struct scrape {
	struct share_reader reader;
	const struct report *report;
	const struct selection *selection;
	struct summed_samples samples;
	struct string_list labels; /* raw */
	struct map label_indexes;
	uint64_t total;
};

static void summed_samples_free(struct summed_samples *samples)
{
	vec_free(&samples->list);
	map_free(&samples->indexes);
}

static void scrape_free(struct scrape *scrape)
{
	summed_samples_free(&scrape->samples);
	string_list_free(&scrape->labels);
	map_free(&scrape->label_indexes);
}

/* STACK_KEY stands for the frames that SAMPLE shows. */
static void sum_sample(struct summed_samples *samples, uint64_t stack_key,
		       const struct summed_sample *sample)
{
	const struct share *share = &sample->share;
	const uint32_t fields[] = {share->state, share->tag, share->quota, share->thread.comm,
				   sample->label};
	const uint64_t key = hash_bytes(hash_mix(0, stack_key), fields, sizeof(fields));
	uint64_t index;

	if (samples->list.count && numbers_get(&samples->indexes, key, &index)) {
		samples->list.items[index].share.weight += share->weight;
		return;
	}
	numbers_put(&samples->indexes, key, samples->list.count);
	vec_push(&samples->list, *sample);
}

static uint32_t label_index(struct scrape *scrape, const char *raw)
{
	uint64_t index;

	if (!raw)
		return NO_LABEL;
	if (scrape->samples.list.count >= MAX_LABELLED_SAMPLES)
		return MERGED_NAME;
	if (!numbers_get(&scrape->label_indexes, hash_text(0, raw), &index)) {
		index = scrape->labels.all.count;
		numbers_put(&scrape->label_indexes, hash_text(0, raw), index);
		vec_push(&scrape->labels.all, xstrdup(raw));
	}
	return index;
}

static void add_share(struct share_reader *reader, const struct report_window *window,
		      const struct share *share, int64_t start)
{
	struct scrape *scrape = container_of(reader, struct scrape, reader);

	(void)start;
	scrape->total += share->weight;
	sum_sample(&scrape->samples, share->stack,
		   &(struct summed_sample){*share, label_index(scrape, window->raw_label), 0});
}

static uint32_t depth_of(const struct selection *selection, const struct summed_sample *sample)
{
	const uint32_t path = stack_path(selection, sample->share.stack);

	return path == NO_INDEX ? 0 : path_depth(selection, path);
}

/* From the outermost; -1 past the innermost. */
static int64_t function_of(const struct selection *selection, const struct summed_sample *sample,
			   uint32_t index)
{
	if (index >= depth_of(selection, sample))
		return -1;
	return path_function(selection, stack_path(selection, sample->share.stack), index);
}

static int compare_paths(const void *left, const void *right, void *selection)
{
	for (uint32_t index = 0;; index++) {
		const int64_t a = function_of(selection, left, index);
		const int64_t b = function_of(selection, right, index);

		if (a != b || a < 0)
			return order(a, b);
	}
}

/* One try at making the samples fewer. */
struct merger {
	const struct selection *selection;
	uint64_t least_weight; /* of a call that is shown */
	struct tally labels;
	struct tally comms;
	struct summed_samples merged;
};

static uint32_t name_if_heavy(const struct merger *merger, const struct tally *names, uint32_t name)
{
	const bool is_heavy = tally_weight(names, name) / LABEL_FACTOR >= merger->least_weight;

	return is_heavy || name == NO_LABEL ? name : MERGED_NAME;
}

static void keep_callers(struct merger *merger, struct summed_sample sample, uint32_t depth,
			 uint64_t callers)
{
	sample.depth = depth;
	sample.label = name_if_heavy(merger, &merger->labels, sample.label);
	sample.share.thread.comm = name_if_heavy(merger, &merger->comms, sample.share.thread.comm);
	sum_sample(&merger->merged, hash_mix(callers, depth < depth_of(merger->selection, &sample)),
		   &sample);
}

/* The samples up to END are sorted by path. They share DEPTH functions, whose hash is CALLERS. */
static void merge_callees(struct merger *merger, const struct summed_sample *first,
			  const struct summed_sample *end, uint32_t depth, uint64_t callers)
{
	for (const struct summed_sample *next = first; first < end; first = next) {
		const int64_t function = function_of(merger->selection, first, depth);
		uint64_t weight = 0;

		for (; next < end && function_of(merger->selection, next, depth) == function;
		     next++)
			weight += next->share.weight;
		if (function >= 0 && weight >= merger->least_weight)
			merge_callees(merger, first, next, depth + 1,
				      hash_mix(callers, function + 1));
		else
			for (; first < next; first++)
				keep_callers(merger, *first, depth, callers);
	}
}

static struct summed_samples merge_lighter_than(const struct scrape *scrape, uint64_t least_weight)
{
	struct merger merger = {.selection = scrape->selection, .least_weight = least_weight};
	const struct summed_sample *first = scrape->samples.list.items;

	vec_for_each(sample, &scrape->samples.list) {
		tally_add(&merger.labels, sample->label, sample->share.weight);
		tally_add(&merger.comms, sample->share.thread.comm, sample->share.weight);
	}
	merge_callees(&merger, first, first + scrape->samples.list.count, 0, 1);
	tally_free(&merger.labels);
	tally_free(&merger.comms);
	return merger.merged;
}

static void add_functions(struct pprof_encoder *encoder, const struct summed_sample *from,
			  struct pprof_sample *sample)
{
	const struct selection *selection = encoder->selection;
	const struct share *share = &from->share;
	auto_free char *state = xasprintf("[%s]", state_name(share->state));

	if (share->state != STATE_RUNNING)
		vec_push(&sample->locations, pprof_frame(encoder, state));
	if (share->tag != TAG_NONE)
		vec_push(&sample->locations, pprof_frame(encoder, tag_frame(share->tag)));
	if (share->stack == NO_INDEX && share->state != STATE_UNSAMPLED)
		vec_push(&sample->locations, pprof_frame(encoder, "[unattributed]"));
	if (from->depth < depth_of(selection, from))
		vec_push(&sample->locations, pprof_frame(encoder, MERGED));
	for (uint32_t index = from->depth; index-- > 0;) {
		const int64_t function = function_of(selection, from, index);

		vec_push(&sample->locations,
			 pprof_frame(encoder, selection->functions.items[function].name));
	}
}

static void put_sample(const struct scrape *scrape, struct pprof_encoder *encoder,
		       const struct summed_sample *from, bool by_function)
{
	const struct share *share = &from->share;
	struct pprof_sample sample = {0};

	if (by_function)
		add_functions(encoder, from, &sample);
	else
		pprof_add_stack(scrape->selection, share, &sample);
	pprof_add_state_labels(encoder, share, &sample);
	pprof_add_label(encoder, &sample, "comm",
			share->thread.comm == MERGED_NAME
				? MERGED
				: comm_of(scrape->selection, share->thread),
			0);
	if (from->label != NO_LABEL)
		pprof_add_label(encoder, &sample, "label", NULL, 0)->str = pprof_window_label(
			encoder, from->label == MERGED_NAME
					 ? MERGED
					 : scrape->labels.all.items[from->label]);
	pprof_put_sample(encoder, &sample, share->weight);
}

/* Pyroscope refuses a '-', and both scrapers put ':' between the parts of a profile's type. */
static char *plain_sample_type(const struct selection *selection)
{
	char *type = xstrdup(pprof_sample_type(selection));

	for (char *at = type; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	return type;
}

/* -E2BIG: they are over a limit, and nothing was written. */
static int write_samples(const struct scrape *scrape, const struct summed_samples *samples,
			 FILE *out, struct error *error)
{
	const bool by_function = samples != &scrape->samples;
	auto_free char *type = plain_sample_type(scrape->selection);
	auto_free char *bytes = NULL;
	struct pprof_encoder encoder;
	size_t size;

	if (samples->list.count > MAX_SAMPLES)
		return error_set(error, -E2BIG, "the profile has too many samples for a scraper");

	auto_fclose FILE *draft = open_memstream(&bytes, &size);
	const int status = draft ? pprof_begin(&encoder, scrape->report, type, draft, error)
				 : error_errno(error, "cannot write the profile");

	if (status)
		return status;
	vec_for_each(sample, &samples->list)
		put_sample(scrape, &encoder, sample, by_function);
	if (by_function)
		pprof_put_comment(&encoder,
				  "too large for a scraper, so lines are left out, and " MERGED
				  " stands for the lightest calls and labels");
	else
		pprof_put_locations(&encoder);
	if (pprof_end(&encoder) > MAX_BYTES)
		return error_set(error, -E2BIG, "the profile is too large for a scraper");
	if (fflush(draft))
		return error_errno(error, "cannot write the profile");
	fwrite(bytes, 1, size, out);
	return 0;
}

static int write_merged(struct scrape *scrape, FILE *out, struct error *error)
{
	const uint64_t first_step = scrape->total / MAX_SAMPLES / LABEL_FACTOR + 1;

	if (scrape->samples.list.count)
		qsort_r(scrape->samples.list.items, scrape->samples.list.count,
			sizeof(struct summed_sample), compare_paths, (void *)scrape->selection);
	for (uint64_t least = 0;; least = least ? 2 * least : first_step) {
		auto_with(summed_samples_free) struct summed_samples merged =
			merge_lighter_than(scrape, least);
		const int status = write_samples(scrape, &merged, out, error);

		if (status != -E2BIG || least > scrape->total)
			return status;
	}
}

static int scraped_write(const struct report *report, FILE *out, struct error *error)
{
	auto_with(scrape_free) struct scrape scrape = {
		.reader.visit = add_share, .report = report, .selection = report->selections};
	const int status = shares_read(scrape.selection, &scrape.reader, error)
				   ?: write_samples(&scrape, &scrape.samples, out, error);

	return status == -E2BIG ? write_merged(&scrape, out, error) : status;
}

const struct report_format scraped_pprof_format = {
	.name = "pprof",
	.binary = true,
	.only_stacks = true,
	.write = scraped_write,
};
