#include "report/overlap.h"

#include "base/order.h"

/* From when a merged wide window is sampled. */
struct opening {
	uint64_t reach;
	int64_t time;
	/* Of the windows of this reach that are sampled by then, the last to end. */
	const struct model_window *window;
};

struct openings {
	VEC(struct opening) list; /* by reach, then by time */
};

/* Equal for a window of SCOPE and for each sample within that scope. */
static uint64_t reach_of(const struct model *model, uint32_t capture, enum pg_scope scope,
			 uint32_t thread, uint32_t cpu)
{
	const uint32_t which[] = {
		[PG_SCOPE_THREAD] = model->threads.items[thread].tid,
		[PG_SCOPE_PROCESS] = model->threads.items[thread].pid,
		[PG_SCOPE_CPU] = cpu,
		[PG_SCOPE_ALL] = 0,
	};

	return ((uint64_t)capture * ARRAY_SIZE(which) + scope) << 32 | which[scope];
}

static struct opening opening_of(const struct model *model, const struct model_window *window)
{
	return (struct opening){
		reach_of(model, window->capture, window->scope, window->thread, window->cpu),
		window->start + (int64_t)window->after_ns, window};
}

static struct opening moment_of(const struct model *model, const struct model_sample *sample,
				enum pg_scope scope)
{
	const uint32_t capture = model->windows.items[sample->window].capture;

	return (struct opening){reach_of(model, capture, scope, sample->thread, sample->cpu),
				sample->time, NULL};
}

static int64_t end_of(const struct model_window *window)
{
	return window->start + (int64_t)window->duration_ns;
}

bool window_admits(const struct model *model, const struct model_window *window,
		   const struct model_sample *sample)
{
	const struct opening opening = opening_of(model, window);

	return moment_of(model, sample, window->scope).reach == opening.reach &&
	       sample->time >= opening.time && sample->time <= end_of(window);
}

static int compare_openings(const void *left, const void *right)
{
	const struct opening *a = left;
	const struct opening *b = right;

	return order(a->reach, b->reach) ?: order(a->time, b->time);
}

static struct openings openings_of(const struct model *model)
{
	struct openings openings = {0};

	vec_for_each(window, &model->windows)
		if (window->scope != PG_SCOPE_THREAD && model_merges(model, window))
			vec_push(&openings.list, opening_of(model, window));
	vec_sort(&openings.list, compare_openings);
	vec_for_each(opening, &openings.list)
		if (opening > openings.list.items && opening[-1].reach == opening->reach &&
		    end_of(opening[-1].window) > end_of(opening->window))
			opening->window = opening[-1].window;
	return openings;
}

/* A merged window that admits SAMPLE, or NULL. */
static const struct model_window *heir_of(const struct model *model,
					  const struct openings *openings,
					  const struct model_sample *sample)
{
	static const enum pg_scope scopes[] = {PG_SCOPE_PROCESS, PG_SCOPE_CPU, PG_SCOPE_ALL};

	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++) {
		const struct opening moment = moment_of(model, sample, scopes[i]);
		size_t earlier = 0;

		for (size_t end = openings->list.count; earlier < end;) {
			const size_t middle = earlier + (end - earlier) / 2;

			if (compare_openings(&openings->list.items[middle], &moment) <= 0)
				earlier = middle + 1;
			else
				end = middle;
		}
		if (earlier &&
		    window_admits(model, openings->list.items[earlier - 1].window, sample))
			return openings->list.items[earlier - 1].window;
	}
	return NULL;
}

void pass_on_shared_samples(struct model *model)
{
	struct openings openings = openings_of(model);

	for (size_t i = openings.list.count ? model->samples.count : 0; i-- > 0;) {
		const struct model_sample sample = model->samples.items[i];
		const struct model_window *holder = &model->windows.items[sample.window];

		if (holder->scope == PG_SCOPE_THREAD || model_merges(model, holder))
			continue;

		const struct model_window *heir = heir_of(model, &openings, &sample);

		if (!heir)
			continue;
		model->samples.items[i].window = heir - model->windows.items;
		/* It still belongs in the picture of a typical window. */
		if (holder->baseline)
			vec_push(&model->samples, sample);
	}
	vec_free(&openings.list);
}
