#include "report/load/overlap.h"

#include "base/vec.h"

/* Equal for a window of SCOPE and for each sample within that scope. */
static uint64_t reach_of(enum pg_scope scope, struct report_thread thread, uint32_t cpu)
{
	const uint32_t which[] = {
		[PG_SCOPE_THREAD] = thread.tid,
		[PG_SCOPE_PROCESS] = thread.pid,
		[PG_SCOPE_CPU] = cpu,
		[PG_SCOPE_ALL] = 0,
	};

	return (uint64_t)scope << 32 | which[scope];
}

static struct opening opening_of(const struct report_window *window)
{
	return (struct opening){reach_of(window->scope, window->thread, window->cpu),
				window->start + (int64_t)window->after_ns,
				window->start + (int64_t)window->duration_ns, window->id};
}

static struct opening moment_of(const struct report_sample *sample, enum pg_scope scope)
{
	return (struct opening){.reach = reach_of(scope, sample->thread, sample->cpu),
				.from = sample->time};
}

static bool covers(struct opening opening, struct opening moment)
{
	return moment.reach == opening.reach && moment.from >= opening.from &&
	       moment.from <= opening.to;
}

bool window_admits(const struct report_window *window, const struct report_sample *sample)
{
	return covers(opening_of(window), moment_of(sample, window->scope));
}

void openings_add(struct openings *openings, const struct report_window *window)
{
	vec_push(&openings->list, opening_of(window));
}

static int compare_openings(const void *left, const void *right)
{
	const struct opening *a = left;
	const struct opening *b = right;

	return order(a->reach, b->reach) ?: order(a->from, b->from);
}

/* Each then stands for the last to end, of the windows of its reach that are sampled by then. */
void openings_sort(struct openings *openings)
{
	vec_sort(&openings->list, compare_openings);
	vec_for_each(opening, &openings->list) {
		if (opening > openings->list.items && opening[-1].reach == opening->reach &&
		    opening[-1].to > opening->to) {
			opening->to = opening[-1].to;
			opening->window = opening[-1].window;
		}
	}
}

int64_t openings_find(const struct openings *openings, const struct report_sample *sample)
{
	static const enum pg_scope scopes[] = {PG_SCOPE_PROCESS, PG_SCOPE_CPU, PG_SCOPE_ALL};

	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++) {
		const struct opening moment = moment_of(sample, scopes[i]);
		size_t earlier = 0;

		for (size_t end = openings->list.count; earlier < end;) {
			const size_t middle = earlier + (end - earlier) / 2;

			if (compare_openings(&openings->list.items[middle], &moment) <= 0)
				earlier = middle + 1;
			else
				end = middle;
		}
		if (earlier && covers(openings->list.items[earlier - 1], moment))
			return openings->list.items[earlier - 1].window;
	}
	return -1;
}
