#include "cause/gil.h"

#include <sys/param.h>

/* Code that runs without the GIL is in an extension, a library or a system call. */
static bool is_interpreting(const struct stack *stack)
{
	return stack && stack->count && stack->locations[0]->frames[0].role != FRAME_NATIVE;
}

bool gil_holder(struct history *history, const struct thread *waiter, struct interval span,
		struct witness *holder)
{
	uint64_t most = 0;

	map_for_each(entry, &history->threads) {
		const struct thread_history *other = entry->value;
		const struct time_series *samples = &other->samples;
		struct past_sample *past;
		uint64_t seen_from = 0;
		uint64_t weight = 0;

		if (other->thread.pid != waiter->pid || other->thread.tid == waiter->tid)
			continue;
		for (size_t i = series_from(samples, span.start);
		     (past = series_at(samples, i)) && past->sample.time < span.end; i++) {
			const struct sample *sample = &past->sample;

			history_name(history, &past->past);
			seen_from = seen_from ?: sample->time - MIN(sample->weight, sample->time);
			weight += is_interpreting(sample->stack) ? sample->weight : 0;
		}
		if (weight > most) {
			most = weight;
			*holder = (struct witness){other->thread, seen_from};
		}
	}
	return most;
}
