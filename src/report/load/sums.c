/* Sums the rows as they are read, so that a report's memory does not grow with their number. */
#include <string.h>

#include "base/vec.h"
#include "report/common/shares.h"
#include "report/load/loader.h"

/* With its place in the map, and in what a format makes of it. */
#define SUM_BYTES (2 * sizeof(struct sum))

struct summer {
	struct row_visitor rows;
	struct share_visitor shares;
	struct divider divider;
	struct loader *loader;
	struct model *model;
	struct model_totals *totals;
	bool keeps_rows;
	bool has_wall_time;
	uint64_t *longest; /* by rule: of the kept windows that its histogram counts */
};

static struct summer *summer_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct summer, rows);
}

static bool is_summed(const struct model *model, const struct model_window *window)
{
	return window->baseline ? !window->exclusion : model_merges(model, window);
}

static void add_share(struct share_visitor *visitor, const struct share *share)
{
	struct summer *summer = container_of(visitor, struct summer, shares);

	if (sums_add(summer->model, share))
		load_charge(summer->loader, SUM_BYTES);
}

static void rank(struct model_ranking *ranking, const struct model_window *window)
{
	struct model_window *longest = ranking->longest;
	size_t place = ranking->count;

	ranking->candidates++;
	while (place && longest[place - 1].duration_ns < window->duration_ns)
		place--;
	if (place == MODEL_SLOWEST)
		return;
	if (ranking->count == MODEL_SLOWEST)
		free((char *)longest[--ranking->count].raw_label);
	memmove(&longest[place + 1], &longest[place],
		(ranking->count++ - place) * sizeof(*longest));
	longest[place] = *window;
	longest[place].raw_label = window->raw_label ? xstrdup(window->raw_label) : NULL;
}

static void count_kept(struct summer *summer, const struct model_window *window)
{
	struct model_totals *totals = summer->totals;
	uint64_t *longest = &summer->longest[summer->model->captures.items[window->capture].rule];

	totals->kept++;
	totals->kept_with_losses += window->lost_samples;
	totals->any_timed |= window->scope == PG_SCOPE_THREAD;
	model_add_times(&totals->kept_times, window);
	rank(&totals->rankings[window->exclusion], window);
	if (window->exclusion)
		return;
	if (window->duration_ns > *longest)
		*longest = window->duration_ns;
	if (!ended_idle(window->end, &window->times))
		return;
	totals->hangs++;
	if (window->duration_ns > totals->longest_hang_ns) {
		totals->longest_hang = window->id;
		totals->longest_hang_ns = window->duration_ns;
	}
}

static void count_merged(struct model_totals *totals, const struct model_window *window)
{
	const bool timed = window->scope == PG_SCOPE_THREAD;

	totals->merged++;
	totals->merged_timed += timed;
	totals->merged_labelled += window->raw_label != NULL;
	totals->merged_running_ns += timed ? window->times.running : window->duration_ns;
	model_add_times(&totals->merged_times, window);
}

static void add_window(struct row_visitor *visitor, const struct model_window *window)
{
	struct summer *summer = summer_of(visitor);
	struct model *model = summer->model;
	const uint32_t clock = model->captures.items[window->capture].clock;

	summer->has_wall_time |= window->scope == PG_SCOPE_THREAD ||
				 (clock != MODEL_NONE && model->events.items[clock].is_time);
	divide_window(&summer->divider, window);
	if (window->baseline) {
		summer->totals->typical += is_summed(model, window);
		summer->totals->typical_ns += is_summed(model, window) ? window->duration_ns : 0;
		return;
	}
	count_kept(summer, window);
	if (model_merges(model, window))
		count_merged(summer->totals, window);
	if (!summer->keeps_rows)
		return;

	struct model_window kept = *window;

	kept.raw_label = load_label(summer->loader, window->raw_label);
	kept.waits.first = model->waits.count;
	load_charge(summer->loader, sizeof(kept));
	vec_push(&model->windows, kept);
}

static void end_window(struct row_visitor *visitor, const struct model_window *window)
{
	struct summer *summer = summer_of(visitor);

	if (is_summed(summer->model, window))
		divide_rest(&summer->divider);
}

static void count_stack(struct summer *summer, const struct model_window *window, uint32_t index)
{
	if (index == MODEL_NONE)
		return;

	const struct model_stack *stack = &summer->model->stacks.items[index];

	summer->totals->stacks++;
	if (stack->cut) {
		summer->totals->cut_stacks[stack->cut_cause]++;
		summer->totals->cut_capture = window->capture;
	}
}

static void add_wait(struct row_visitor *visitor, const struct model_window *window,
		     const struct model_wait *wait)
{
	struct summer *summer = summer_of(visitor);
	struct model *model = summer->model;

	if (is_summed(model, window))
		divide_wait(&summer->divider, wait);
	if (window->baseline)
		return;
	summer->totals->merged_waits += model_merges(model, window);
	count_stack(summer, window, wait->stack);
	if (summer->keeps_rows) {
		load_charge(summer->loader, sizeof(*wait));
		vec_push(&model->waits, *wait);
		model->windows.items[model->windows.count - 1].waits.count++;
	}
}

static int compare_windows(const void *left, const void *right)
{
	const struct model_window *a = left;
	const struct model_window *b = right;

	return order(a->capture, b->capture) ?: order(a->id, b->id);
}

static void keep_sample(struct summer *summer, const struct model_window *window,
			struct model_sample sample)
{
	struct model *model = summer->model;
	const struct model_window *kept = bsearch(
		window, model->windows.items, model->windows.count, sizeof(*kept), compare_windows);

	if (!kept)
		return;
	sample.window = kept - model->windows.items;
	load_charge(summer->loader, sizeof(sample));
	vec_push(&model->samples, sample);
}

static void add_sample(struct row_visitor *visitor, const struct model_window *window,
		       const struct model_sample *sample)
{
	struct summer *summer = summer_of(visitor);
	struct model *model = summer->model;

	if (is_summed(model, window)) {
		const struct share share = share_of_sample(model, window, sample);

		add_share(&summer->shares, &share);
	}
	if (window->baseline) {
		summer->totals->baseline_samples++;
		return;
	}
	summer->totals->samples++;
	summer->totals->merged_samples += model_merges(model, window);
	model->events.items[sample->event].samples++;
	model->events.items[sample->event].weight += sample->weight;
	count_stack(summer, window, sample->stack);
	if (summer->keeps_rows)
		keep_sample(summer, window, *sample);
}

static int compare_samples(const void *left, const void *right)
{
	const struct model_sample *a = left;
	const struct model_sample *b = right;

	return order(a->window, b->window) ?: order(a->time, b->time);
}

static int compare_waits(const void *left, const void *right)
{
	return order(((const struct model_wait *)left)->start,
		     ((const struct model_wait *)right)->start);
}

static void sort_rows(struct model *model)
{
	bool sorted = true;

	/* They mostly are, and there may be millions. */
	for (size_t i = 1; sorted && i < model->samples.count; i++)
		sorted = compare_samples(&model->samples.items[i - 1], &model->samples.items[i]) <=
			 0;
	if (!sorted)
		vec_sort(&model->samples, compare_samples);
	for (size_t i = 0; i < model->samples.count; i++) {
		struct model_span *span =
			&model->windows.items[model->samples.items[i].window].samples;

		if (!span->count++)
			span->first = i;
	}
	vec_for_each(window, &model->windows)
		if (window->waits.count > 1)
			qsort(model->waits.items + window->waits.first, window->waits.count,
			      sizeof(*model->waits.items), compare_waits);
}

/* Where an idle window was the longest, the next is known exactly if it was kept. */
static void sharpen_maxima(const struct summer *summer)
{
	for (size_t i = 0; i < summer->model->rules.count; i++) {
		struct histogram *histogram = &summer->model->rules.items[i].histogram;

		if (summer->loader->endings.items[i].max_is_rough &&
		    pg_bucket_of(summer->longest[i]) == pg_bucket_of(histogram->max_ns))
			histogram->max_ns = summer->longest[i];
	}
}

int load_sums(struct loader *loader, struct error *error)
{
	struct model *model = loader->model;
	const struct report_format *format = loader->request.format;
	auto_free uint64_t *longest = xcalloc(model->rules.count, sizeof(*longest));
	struct summer summer = {
		.rows = {add_window, add_wait, end_window, add_sample},
		.shares = {add_share},
		.divider = {.model = model, .visitor = &summer.shares},
		.loader = loader,
		.model = model,
		.totals = &model->totals,
		.keeps_rows = model->one_window || (format && format->needs_rows),
		.longest = longest,
	};
	const int status = model_scan(model, &summer.rows, error);

	if (status)
		return status;
	if (!model->one_event && !summer.has_wall_time &&
	    model->totals.samples + model->totals.baseline_samples)
		model->event = 0;
	sums_settle(model);
	sort_rows(model);
	sharpen_maxima(&summer);
	return 0;
}
