#include "stream/goroutines.h"

#include <string.h>
#include <sys/param.h>

static size_t size_of(const struct pg_saved_goroutine *saved)
{
	return sizeof(*saved) + saved->count * sizeof(uint64_t);
}

/* LOOKER is the thread on which it was made, at TIME. */
static struct record *new_sighting(const struct pg_saved_goroutine *saved,
				   const struct thread *looker, uint64_t time)
{
	const uint64_t start = MIN(saved->previous_look, time - 1);
	const bool is_ready = saved->state == PG_GOROUTINE_READY;
	struct record *record = record_new(RECORD_THREAD_WAIT, time, size_of(saved));

	record->thread_wait = (struct thread_wait){
		.thread = {.pid = looker->pid, .tid = saved->goroutine},
		.wait = {.start = start,
			 .blocked_ns = is_ready ? 0 : time - start,
			 .runnable_ns = is_ready ? time - start : 0,
			 .count = saved->state != PG_GOROUTINE_ON_THREAD,
			 .waker = *looker,
			 .resource.futex = saved->subject},
	};
	if (saved->ip)
		record->raw = (struct raw_stack){
			.pid = looker->pid,
			.time = time,
			.runtime_copy = memcpy(record->space, saved, size_of(saved)),
			.runtime_size = size_of(saved)};
	return record;
}

void goroutines_add_sightings(struct history *history, const struct record *record)
{
	const struct raw_stack *raw = &record->raw;
	const struct thread *looker = record->kind == RECORD_THREAD_SAMPLE
					      ? &record->sample.thread
					      : &record->thread_wait.thread;
	const struct pg_saved_goroutine *saved;

	if (!record->goroutine || record->kind == RECORD_MARK)
		return;
	/* The first is the sampled thread's own. */
	for (size_t at = 0;
	     (saved = pg_saved_goroutine_at(raw->runtime_copy, raw->runtime_size, at));
	     at += size_of(saved))
		if (at && pg_is_goroutine(saved->goroutine))
			history_add(history, new_sighting(saved, looker, record->time));
}

void goroutines_add_last_sighting(struct history *history, const struct window *window,
				  const struct pg_saved_goroutine *saved)
{
	const uint64_t end = window->start + window->duration_ns;
	const struct past_wait *last =
		series_before(&history_of(history, saved->goroutine)->waits, end);

	if (!last || last->past.time < window->start || !last->is.wait.count)
		history_add(history, new_sighting(saved, &window->thread, end));
}
