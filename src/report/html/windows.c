#include "report/html/windows.h"

#include <inttypes.h>
#include <sys/param.h>

#include "capture/schema.h"
#include "report/common/probe_overhead.h"
#include "report/common/window_causes.h"
#include "report/common/words.h"
#include "report/html/summary.h"
#include "report/load/overlap.h"
#include "report/load/rows.h"

/* Of the samples that are not a listed window's own: from before it, or shared with it. */
#define MOST_EXTRA_SAMPLES (MAX_LISTED_ROWS / 2)

/* Past a limit, one sample in 2^level is held, and weighs as much as that many. */
struct thinned_samples {
	VEC(struct report_sample) list;
	unsigned int level;
};

struct held_window {
	struct report_window window; /* without its label */
	int64_t label;
	double weight;
	VEC(struct report_wait) waits;
	VEC(struct report_part) parts;
	struct thinned_samples own;
	struct thinned_samples shared; /* those of wide windows that are not listed */
	struct thinned_samples before;
};

struct window_writer {
	struct row_visitor rows;
	const struct selection *selection;
	const struct page_listing *listing;
	struct page_tables *tables;
	struct window_causes causes;
	FILE *out;
	size_t written;

	/* Of the capture being read, whose samples come after all its windows. */
	VEC(struct held_window) held; /* by id */
	struct openings openings;
	bool openings_sorted;
};

/* By a hash, since every other sample may well be every other thread's. */
static bool survives(const struct report_sample *sample, unsigned int level)
{
	return !(hash_mix(sample->thread.tid, sample->time) & ((1ULL << level) - 1));
}

static void hold_sample(struct thinned_samples *samples, const struct report_sample *sample,
			uint64_t most)
{
	if (!survives(sample, samples->level))
		return;
	vec_push(&samples->list, *sample);
	if (samples->list.count <= most || samples->level == 32)
		return;

	size_t count = 0;

	samples->level++;
	vec_for_each(held, &samples->list)
		if (survives(held, samples->level))
			samples->list.items[count++] = *held;
	samples->list.count = count;
}

static int compare_samples(const void *left, const void *right)
{
	const struct report_sample *a = left;
	const struct report_sample *b = right;

	return order(a->time, b->time) ?: order(a->event, b->event) ?: order(a->cpu, b->cpu);
}

static void put_samples(struct window_writer *writer, const struct report_window *window,
			const char *name, struct thinned_samples *samples)
{
	int64_t time = window->start;
	size_t written = 0;

	vec_sort(&samples->list, compare_samples);
	fprintf(writer->out, ",\"%s\":{\"oneIn\":%llu,\"rows\":[", name, 1ULL << samples->level);
	vec_for_each(sample, &samples->list) {
		const int64_t trace = page_trace_number(
			writer->tables, sample->thread, sample->stack,
			runs_in_probe(writer->selection, window->capture, sample->stack));

		put_separator(writer->out, written++);
		fprintf(writer->out,
			"%" PRId64 ",%" PRId64 ",%" PRIu64 ",%" PRId64 ",%" PRId64 ",%u",
			sample->time - time, trace, sample->weight, index_or_none(sample->event),
			page_thread_number(writer->tables, sample->thread), sample->cpu);
		time = sample->time;
	}
	fputs("]}", writer->out);
}

/* By trace and state. */
struct slices {
	struct tally all;
	struct tally early; /* before the age of --after */
};

/* The page divides running time itself, since the shares depend on which windows are chosen. */
static void add_slices(struct page_tables *tables, const struct division parts,
		       struct slices *slices)
{
	vec_for_each(share, &parts) {
		if (share->state == STATE_RUNNING)
			continue;

		const uint64_t key =
			page_trace_of_share(tables, share) * STATE_COUNT + share->state;

		tally_add(&slices->all, key, share->weight);
		if (share->late < 1)
			tally_add(&slices->early, key,
				  (uint64_t)((1 - share->late) * (double)share->weight + 0.5));
	}
}

static void put_slices(struct window_writer *writer, const struct held_window *held)
{
	const struct selection *selection = writer->selection;
	struct pg_times left = held->window.times;
	struct slices slices = {0};
	size_t written = 0;

	vec_for_each(wait, &held->waits)
		add_slices(writer->tables, divide_wait(selection, &held->window, wait, &left),
			   &slices);
	add_slices(writer->tables, divide_rest(selection, &held->window, left, VIEW_STACKS),
		   &slices);
	fputs(",\"slices\":[", writer->out);
	vec_for_each(slice, &slices.all.entries) {
		put_separator(writer->out, written++);
		fprintf(writer->out, "[%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
			slice->key / STATE_COUNT, slice->key % STATE_COUNT, slice->weight,
			tally_weight(&slices.early, slice->key));
	}
	fputs("]", writer->out);
	tally_free(&slices.all);
	tally_free(&slices.early);
}

static int compare_waits(const void *left, const void *right)
{
	return order(((const struct report_wait *)left)->start,
		     ((const struct report_wait *)right)->start);
}

static void put_waits(struct window_writer *writer, struct held_window *held)
{
	const struct report_window *window = &held->window;
	struct page_tables *tables = writer->tables;
	FILE *out = writer->out;
	size_t written = 0;

	vec_sort(&held->waits, compare_waits);
	fputs(",\"waits\":[", out);
	vec_for_each(wait, &held->waits) {
		const int64_t trace = page_trace_number(
			tables, window->thread, wait->stack,
			sleeps_in_probe(writer->selection, window->capture, wait->stack));
		const int64_t waker_trace =
			wait->waker_stack == NO_INDEX || wait->waker.comm == NO_INDEX
				? -1
				: page_trace_number(tables, wait->waker, wait->waker_stack, false);
		const int64_t waker = page_thread_number(tables, wait->waker);
		const int64_t holder =
			only_throttled(wait) ? -1 : page_thread_number(tables, wait->holder);

		put_separator(out, written++);
		fprintf(out, "[%" PRId64 ",%" PRIu64 ",%" PRIu64 ",%u", wait->start - window->start,
			wait->blocked_ns, wait->runnable_ns, wait->count);
		fprintf(out, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, trace, waker,
			waker_trace, holder);
		fprintf(out, ",%" PRIu64 ",%" PRId64 "]", wait->throttled_ns,
			index_or_none(wait->quota));
	}
	fputs("]", out);
}

static void put_parts(struct window_writer *writer, const struct held_window *held)
{
	size_t written = 0;

	fputs(",\"parts\":[", writer->out);
	vec_for_each(part, &held->parts) {
		put_separator(writer->out, written++);
		fprintf(writer->out, "[%" PRId64 ",%" PRIu64 ",%u,%" PRId64 "]",
			part->start - held->window.start, part->duration_ns, part->state,
			page_link_number(writer->tables, &part->link));
	}
	fputs("]", writer->out);
}

static void divide_among_causes(struct window_causes *sum, const struct held_window *held)
{
	window_causes_begin(sum, &held->window);
	vec_for_each(part, &held->parts)
		window_causes_add_part(sum, part);
	vec_for_each(wait, &held->waits)
		window_causes_add_wait(sum, wait);
	vec_for_each(sample, &held->own.list) {
		struct report_sample weighed = *sample;

		weighed.weight <<= held->own.level;
		window_causes_add_sample(sum, &weighed);
	}
	window_causes_end(sum);
}

static void put_causes(struct window_writer *writer, const struct held_window *held)
{
	const struct causes *causes = writer->causes.causes;
	size_t written = 0;

	fputs(",\"causes\":[", writer->out);
	if (is_merged(writer->selection, &held->window)) {
		divide_among_causes(&writer->causes, held);
		vec_for_each(entry, &writer->causes.times.entries) {
			if (causes->of_event &&
			    causes->list.items[entry->key].state != STATE_RUNNING)
				continue;
			put_separator(writer->out, written++);
			fprintf(writer->out, "[%" PRIu64 ",%" PRIu64 "]", entry->key,
				entry->weight);
		}
	}
	fputs("]", writer->out);
}

static void put_counts(const struct report_window *window, FILE *out)
{
	fputs(",\"counts\":[", out);
	for (uint32_t i = 0; i < window->count_count; i++) {
		const struct report_count *count = &window->counts[i];

		put_separator(out, i);
		if (count->value == PG_COUNT_UNKNOWN)
			fprintf(out, "[%u,null]", count->name);
		else
			fprintf(out, "[%u,%" PRIu64 "]", count->name, count->value);
	}
	fputs("]", out);
}

static void put_facts(struct window_writer *writer, const struct held_window *held)
{
	const struct report_window *window = &held->window;
	const struct pg_times *times = &window->times;
	auto_free char *outcome = outcome_in_words(window);
	const struct selection *selection = writer->selection;
	FILE *out = writer->out;

	fprintf(out, "\"id\":%" PRId64 ",\"capture\":%u,\"thread\":%" PRId64 ",\"label\":%" PRId64,
		window->id, window->capture, page_thread_number(writer->tables, window->thread),
		held->label);
	fprintf(out, ",\"cgroup\":%" PRId64 ",\"weight\":%.6g",
		page_cgroup_number(writer->tables, window->cgroup), held->weight);
	if (window->baseline)
		fputs(",\"isBaseline\":true", out);
	if (*outcome)
		fprintf(out, ",\"outcome\":\"%s\"", outcome);
	if (window->exclusion)
		fprintf(out, ",\"leftOut\":\"%s\"",
			window->exclusion == EXCLUDED_ABANDONED ? "abandoned" : "still open");
	fprintf(out, ",\"cpu\":%u,\"scope\":\"%s\",\"end\":\"%s\",\"lostSamples\":%s", window->cpu,
		capture_scope_name(window->scope), capture_end_name(window->end),
		window->lost_samples ? "true" : "false");
	fprintf(out, ",\"start\":%" PRId64 ",\"duration\":%" PRIu64 ",\"after\":%" PRIu64,
		(int64_t)(opened_at(selection, window) -
			  selection->captures.items[window->capture].started_realtime),
		window->duration_ns, window->after_ns);
	fprintf(out, ",\"times\":[%llu,%llu,%llu,%llu],\"unattributed\":%" PRId64, times->running,
		times->runnable, times->blocked, times->unsampled,
		page_trace_number(writer->tables, window->thread, NO_INDEX, false));
	put_counts(window, out);
}

static void put_window(struct window_writer *writer, struct held_window *held)
{
	const struct report_window *window = &held->window;

	put_separator(writer->out, writer->written++);
	fputs("{", writer->out);
	put_facts(writer, held);
	put_waits(writer, held);
	put_slices(writer, held);
	put_parts(writer, held);
	put_causes(writer, held);
	put_samples(writer, window, "samples", &held->own);
	if (held->shared.list.count)
		put_samples(writer, window, "shared", &held->shared);
	if (writer->selection->with_before && !window->baseline) {
		fprintf(writer->out, ",\"beforeSampled\":%" PRIu64, window->before_ns);
		put_samples(writer, window, "before", &held->before);
	}
	fputs("}", writer->out);
}

static void put_held_windows(struct window_writer *writer)
{
	vec_for_each(held, &writer->held) {
		if (!ferror(writer->out))
			put_window(writer, held);
		vec_free(&held->waits);
		vec_free(&held->parts);
		vec_free(&held->own.list);
		vec_free(&held->shared.list);
		vec_free(&held->before.list);
	}
	vec_free(&writer->held);
	vec_free(&writer->openings.list);
	writer->openings_sorted = false;
}

static struct window_writer *writer_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct window_writer, rows);
}

static bool wants_window(struct row_visitor *visitor, const struct report_window *window)
{
	return !(window->baseline && window->exclusion) &&
	       listing_weight(writer_of(visitor)->listing, window) > 0;
}

static void hold_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct window_writer *writer = writer_of(visitor);
	struct held_window held = {*window, .weight = listing_weight(writer->listing, window)};

	if (writer->held.count && writer->held.items[0].window.capture != window->capture)
		put_held_windows(writer);
	if (!wants_window(visitor, window))
		return;
	held.label = page_label_number(writer->tables, window->raw_label);
	held.window.raw_label = NULL;
	vec_push(&writer->held, held);
	if (window->scope != PG_SCOPE_THREAD && !window->baseline)
		openings_add(&writer->openings, window);
}

static int compare_id(const void *id, const void *held)
{
	return order(*(const int64_t *)id, ((const struct held_window *)held)->window.id);
}

/* NULL if it is not listed. */
static struct held_window *find_held(const struct window_writer *writer, int64_t id)
{
	return writer->held.count ? bsearch(&id, writer->held.items, writer->held.count,
					    sizeof(*writer->held.items), compare_id)
				  : NULL;
}

static void hold_part(struct row_visitor *visitor, const struct report_window *window,
		      const struct report_part *part)
{
	struct held_window *held = find_held(writer_of(visitor), window->id);

	if (held)
		vec_push(&held->parts, *part);
}

static void hold_wait(struct row_visitor *visitor, const struct report_window *window,
		      const struct report_wait *wait)
{
	struct held_window *held = find_held(writer_of(visitor), window->id);

	if (held)
		vec_push(&held->waits, *wait);
}

/* For one window, of a kind that the selection has so many of in ALL. */
static uint64_t most_extra_samples(const struct page_listing *listing, uint64_t all)
{
	return all <= MOST_EXTRA_SAMPLES ? all : MOST_EXTRA_SAMPLES / MAX(listing->most_windows, 1);
}

static void hold_before(struct row_visitor *visitor, const struct report_window *window,
			const struct report_sample *sample)
{
	const struct window_writer *writer = writer_of(visitor);
	struct held_window *held = find_held(writer, window->id);

	if (held)
		hold_sample(&held->before, sample,
			    most_extra_samples(writer->listing, writer->selection->before.samples));
}

static void hold_own_or_shared(struct row_visitor *visitor, const struct report_window *window,
			       const struct report_sample *sample)
{
	struct window_writer *writer = writer_of(visitor);
	struct held_window *held = find_held(writer, window->id);

	if (held) {
		hold_sample(&held->own, sample, writer->listing->most_samples);
		return;
	}
	/* The scan itself passes a baseline window's samples on. */
	if (window->baseline)
		return;
	if (!writer->openings_sorted)
		openings_sort(&writer->openings);
	writer->openings_sorted = true;
	held = find_held(writer, openings_find(&writer->openings, sample));
	if (held)
		hold_sample(&held->shared, sample,
			    most_extra_samples(writer->listing, writer->selection->totals.samples));
}

int page_windows_write(struct page_tables *tables, const struct causes *causes,
		       const struct page_listing *listing, FILE *out, struct error *error)
{
	struct window_writer writer = {
		.rows = {.window = hold_window,
			 .part = hold_part,
			 .wait = hold_wait,
			 .sample = hold_own_or_shared,
			 .before = hold_before,
			 .wants = wants_window},
		.selection = tables->selection,
		.listing = listing,
		.tables = tables,
		.causes.causes = causes,
		.out = out,
	};
	const int status = selection_scan(tables->selection, &writer.rows, error);

	put_held_windows(&writer);
	window_causes_free(&writer.causes);
	return status;
}
