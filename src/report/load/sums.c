#include "report/load/sums.h"

#include <string.h>

#include "report/common/shares.h"
#include "report/load/before.h"
#include "report/load/rows.h"
#include "report/load/turns.h"

/* With its place in the map, and in what a format makes of it. */
#define SUM_BYTES (2 * sizeof(struct sum))

struct summation {
	struct row_visitor rows;
	struct loader *loader;
	struct selection *selection;
	struct report_totals *totals;
	struct pg_times left;		/* of the window being read, after its waits */
	struct pg_times left_on_path;	/* after its parts */
	uint64_t reasons[REASON_COUNT]; /* its time on its critical path */
	struct turn_counter turns;
	struct turn_counter turns_before;
	bool keeps_rows;
	bool has_wall_time;
	uint64_t *longest; /* by rule: of the kept windows that its histogram counts */
};

static struct summation *summation_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct summation, rows);
}

static bool is_summed(const struct selection *selection, const struct report_window *window)
{
	if (window->baseline)
		return !window->exclusion;
	return is_merged(selection, window) ||
	       (selection->with_causes && window->exclusion == EXCLUDED_STILL_OPEN);
}

static void add_share(struct summation *summation, const struct share *share)
{
	if (sums_add(summation->selection, share))
		load_charge(summation->loader, SUM_BYTES);
}

static void add_shares(struct summation *summation, const struct division parts)
{
	vec_for_each(share, &parts) {
		add_share(summation, share);
		if (share->view != VIEW_STACKS)
			summation->reasons[share->reason] += share->weight;
	}
}

static void rank(struct report_ranking *ranking, const struct report_window *window,
		 const uint64_t reasons[REASON_COUNT])
{
	struct report_window *longest = ranking->longest;
	size_t place = ranking->count;

	ranking->candidates++;
	while (place && longest[place - 1].duration_ns < window->duration_ns)
		place--;
	if (place == RANKED_WINDOWS)
		return;
	if (ranking->count == RANKED_WINDOWS)
		free((char *)longest[--ranking->count].raw_label);
	memmove(&longest[place + 1], &longest[place],
		(ranking->count++ - place) * sizeof(*longest));
	longest[place] = *window;
	longest[place].raw_label = window->raw_label ? xstrdup(window->raw_label) : NULL;
	for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
		if (reasons[reason] > longest[place].main_reason_ns) {
			longest[place].main_reason = reason;
			longest[place].main_reason_ns = reasons[reason];
		}
	}
}

static void count_kept(struct summation *summation, const struct report_window *window)
{
	struct report_totals *totals = summation->totals;
	uint64_t *longest =
		&summation->longest[summation->selection->captures.items[window->capture].rule];

	totals->kept++;
	totals->labelled += window->raw_label != NULL;
	if (window->cgroup != NO_INDEX) {
		totals->spans_cgroups |=
			totals->last_cgroup && totals->last_cgroup != window->cgroup + 1;
		totals->last_cgroup = window->cgroup + 1;
	}
	totals->kept_with_losses += window->lost_samples;
	totals->any_timed |= window->scope == PG_SCOPE_THREAD;
	add_times(&totals->kept_times, window);
	if (window->exclusion)
		return;
	if (window->duration_ns > *longest)
		*longest = window->duration_ns;
	if (!ended_idle(window->end, &window->times))
		return;
	totals->hangs++;
	if (window->duration_ns > totals->longest_hang_ns) {
		totals->longest_hang = uid_of(summation->selection, window);
		totals->longest_hang_ns = window->duration_ns;
	}
}

static void count_merged(struct report_totals *totals, const struct report_window *window)
{
	const bool timed = window->scope == PG_SCOPE_THREAD;

	totals->merged++;
	totals->merged_timed += timed;
	totals->merged_running_ns += timed ? window->times.running : window->duration_ns;
	add_times(&totals->merged_times, window);
}

static void add_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct summation *summation = summation_of(visitor);
	struct selection *selection = summation->selection;
	const uint32_t clock = selection->captures.items[window->capture].clock;

	summation->has_wall_time |= window->scope == PG_SCOPE_THREAD ||
				    (clock != NO_INDEX && selection->events.items[clock].is_time);
	summation->left = summation->left_on_path = window->times;
	if (window->baseline) {
		summation->totals->typical += is_summed(selection, window);
		summation->totals->typical_ns +=
			is_summed(selection, window) ? window->duration_ns : 0;
		return;
	}
	count_kept(summation, window);
	before_count_window(summation->loader, window);
	if (is_merged(selection, window))
		count_merged(summation->totals, window);
	if (!summation->keeps_rows)
		return;

	struct report_window kept = *window;

	kept.raw_label = load_label(summation->loader, window->raw_label);
	kept.waits.first = selection->waits.count;
	kept.parts.first = selection->parts.count;
	load_charge(summation->loader, sizeof(kept));
	vec_push(&selection->windows, kept);
}

static void add_rest(struct summation *summation, const struct report_window *window)
{
	const struct selection *selection = summation->selection;

	add_shares(summation, divide_rest(selection, window, summation->left, VIEW_STACKS));
	/* Running time is in both views already. */
	summation->left_on_path.running = 0;
	if (window->has_parts)
		add_shares(summation,
			   divide_rest(selection, window, summation->left_on_path, VIEW_PATH));
}

static void end_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct summation *summation = summation_of(visitor);

	if (is_summed(summation->selection, window))
		add_rest(summation, window);
	if (!window->baseline)
		rank(&summation->totals->rankings[window->exclusion], window, summation->reasons);
	memset(summation->reasons, 0, sizeof(summation->reasons));
}

static void count_stack(struct summation *summation, const struct report_window *window,
			uint32_t index)
{
	if (index == NO_INDEX)
		return;

	const struct report_stack *stack = &summation->selection->stacks.items[index];

	summation->totals->stacks++;
	if (stack->cut) {
		summation->totals->cut_stacks[stack->cut_cause]++;
		summation->totals->cut_capture = window->capture;
	}
}

static void add_wait(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_wait *wait)
{
	struct summation *summation = summation_of(visitor);
	struct selection *selection = summation->selection;

	if (is_summed(selection, window))
		add_shares(summation, divide_wait(selection, window, wait, &summation->left));
	if (window->baseline)
		return;
	summation->totals->merged_waits += is_merged(selection, window);
	count_stack(summation, window, wait->stack);
	if (summation->keeps_rows) {
		load_charge(summation->loader, sizeof(*wait));
		vec_push(&selection->waits, *wait);
		selection->windows.items[selection->windows.count - 1].waits.count++;
	}
}

static uint64_t sequence_of(const struct report_window *window, uint32_t tid, uint32_t event)
{
	return hash_mix(hash_mix(window->id, window->capture), (uint64_t)event << 32 | tid);
}

/* A running root has a part for each of its samples, or for several in one stack. */
static void count_root_turn(struct summation *summation, const struct report_window *window,
			    const struct report_part *part)
{
	const struct selection *selection = summation->selection;
	const uint32_t clock = selection->captures.items[window->capture].clock;
	const struct report_link *root = &part->link;
	const uint64_t period = clock != NO_INDEX && selection->events.items[clock].is_time
					? selection->events.items[clock].period
					: 0;

	while (root->next != NO_INDEX)
		root = &selection->links.items[root->next];
	if (root->reason == REASON_CPU)
		turns_add(&summation->turns, summation->loader,
			  sequence_of(window, root->thread.tid, NO_INDEX), root->stack,
			  period && part->duration_ns > period ? part->duration_ns / period : 1);
}

static void add_part(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_part *part)
{
	struct summation *summation = summation_of(visitor);
	struct selection *selection = summation->selection;

	if (is_summed(selection, window)) {
		add_shares(summation,
			   divide_part(selection, window, part, &summation->left_on_path));
		count_root_turn(summation, window, part);
	}
	summation->totals->merged_parts += is_merged(selection, window);
	if (summation->keeps_rows && !window->baseline) {
		load_charge(summation->loader, sizeof(*part));
		vec_push(&selection->parts, *part);
		selection->windows.items[selection->windows.count - 1].parts.count++;
	}
}

static int compare_windows(const void *left, const void *right)
{
	const struct report_window *a = left;
	const struct report_window *b = right;

	return order(a->capture, b->capture) ?: order(a->id, b->id);
}

static void keep_sample(struct summation *summation, const struct report_window *window,
			struct report_sample sample)
{
	struct selection *selection = summation->selection;
	const struct report_window *kept =
		bsearch(window, selection->windows.items, selection->windows.count, sizeof(*kept),
			compare_windows);

	if (!kept)
		return;
	sample.window = kept - selection->windows.items;
	load_charge(summation->loader, sizeof(sample));
	vec_push(&selection->samples, sample);
}

static void add_sample(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	struct summation *summation = summation_of(visitor);
	struct selection *selection = summation->selection;

	if (is_summed(selection, window)) {
		const struct share share = share_of_sample(selection, window, sample);

		add_share(summation, &share);
		if (selection->with_causes)
			turns_add(&summation->turns, summation->loader,
				  sequence_of(window, sample->thread.tid, sample->event),
				  share.stack, 1);
	}
	if (window->baseline) {
		summation->totals->baseline_samples++;
		return;
	}
	summation->totals->samples++;
	summation->totals->merged_samples += is_merged(selection, window);
	selection->events.items[sample->event].samples++;
	selection->events.items[sample->event].weight += sample->weight;
	count_stack(summation, window, sample->stack);
	if (summation->keeps_rows)
		keep_sample(summation, window, *sample);
}

static void add_before(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	struct summation *summation = summation_of(visitor);

	before_sum_sample(summation->loader, window, sample);
	if (summation->selection->with_causes)
		turns_add(&summation->turns_before, summation->loader,
			  sequence_of(window, sample->thread.tid, sample->event), sample->stack, 1);
}

static int compare_samples(const void *left, const void *right)
{
	const struct report_sample *a = left;
	const struct report_sample *b = right;

	return order(a->window, b->window) ?: order(a->time, b->time);
}

static int compare_waits(const void *left, const void *right)
{
	return order(((const struct report_wait *)left)->start,
		     ((const struct report_wait *)right)->start);
}

static void sort_rows(struct selection *selection)
{
	bool sorted = true;

	/* They mostly are, and there may be millions. */
	for (size_t i = 1; sorted && i < selection->samples.count; i++)
		sorted = compare_samples(&selection->samples.items[i - 1],
					 &selection->samples.items[i]) <= 0;
	if (!sorted)
		vec_sort(&selection->samples, compare_samples);
	for (size_t i = 0; i < selection->samples.count; i++) {
		struct index_span *span =
			&selection->windows.items[selection->samples.items[i].window].samples;

		if (!span->count++)
			span->first = i;
	}
	vec_for_each(window, &selection->windows)
		if (window->waits.count > 1)
			qsort(selection->waits.items + window->waits.first, window->waits.count,
			      sizeof(*selection->waits.items), compare_waits);
}

/* Where an idle window was the longest, the next is known exactly if it was kept. */
static void sharpen_maxima(const struct summation *summation)
{
	for (size_t i = 0; i < summation->selection->rules.count; i++) {
		struct histogram *histogram = &summation->selection->rules.items[i].histogram;

		if (summation->loader->endings.items[i].max_is_rough &&
		    pg_bucket_of(summation->longest[i]) == pg_bucket_of(histogram->max_ns))
			histogram->max_ns = summation->longest[i];
	}
}

int load_sums(struct loader *loader, bool keeps_rows, struct error *error)
{
	struct selection *selection = loader->selection;
	auto_free uint64_t *longest = xcalloc(selection->rules.count, sizeof(*longest));
	struct summation summation = {
		.rows = {add_window, add_part, add_wait, end_window, add_sample, false,
			 .before = add_before},
		.loader = loader,
		.selection = selection,
		.totals = &selection->totals,
		.keeps_rows = keeps_rows,
		.longest = longest,
	};
	const int status = selection_scan(selection, &summation.rows, error);

	turns_settle(&summation.turns, selection);
	turns_settle(&summation.turns_before, selection);
	if (status)
		return status;
	if (!selection->one_event && !summation.has_wall_time &&
	    selection->totals.samples + selection->totals.baseline_samples)
		selection->event = 0;
	sums_settle(selection);
	sort_rows(selection);
	sharpen_maxima(&summation);
	return 0;
}
