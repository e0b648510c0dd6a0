#include "cause/goroutine_runs.h"

#include <sys/param.h>

#define SERIES_OF(thread)                                                                          \
	{                                                                                          \
		&(thread)->samples, &(thread)->wakings, &(thread)->waits, &(thread)->marks         \
	}

/* A goroutine parks instead of sleeping in these, so a thread that does has none. */
static bool is_schedulers_wait(const struct wait *wait)
{
	const enum pg_resource_kind kind = wait->resource.kind;

	return wait->blocked_ns && kind != PG_ON_DISK && kind != PG_ON_MEMORY &&
	       kind != PG_ON_KERNEL && kind != PG_ON_STOP;
}

static struct thread_trace trace_of(struct past *past)
{
	if (!past)
		return (struct thread_trace){};
	if (past->kind == RECORD_THREAD_WAIT) {
		const struct past_wait *wait = container_of(past, struct past_wait, past);
		const struct wait *is = &wait->is.wait;
		const uint32_t presumed = is_schedulers_wait(is) ? PG_NO_GOROUTINE : 0;

		return (struct thread_trace){
			{is->start, resumed_at(wait)}, past->goroutine ?: presumed, past};
	}
	return (struct thread_trace){{past->time, past->time}, past->goroutine, past};
}

/* The nearest on one side of TIME that tells, in steps of STEP. Unless it is OF that goroutine. */
static struct thread_trace nearest(const struct history *history, uint32_t tid, uint64_t time,
				   size_t step, uint32_t of)
{
	const struct thread_history *thread = history_of(history, tid);
	const struct time_series *const all[] = SERIES_OF(thread);
	const bool forward = step == 1;
	struct thread_trace best = {};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		size_t at = series_from(all[i], time) - !forward;
		struct thread_trace trace;

		while ((trace = trace_of(series_at(all[i], at))).past &&
		       (!trace.goroutine || trace.goroutine == of))
			at += step;
		if (trace.past && (!best.past || (trace.time.start < best.time.start) == forward))
			best = trace;
	}
	return best;
}

struct thread_trace trace_before(const struct history *history, uint32_t tid, uint64_t time)
{
	return nearest(history, tid, time, -1UL, 0);
}

static void add_moments(const struct thread_history *thread, uint32_t goroutine,
			struct interval within, struct goroutine_runs *runs)
{
	const struct time_series *const all[] = SERIES_OF(thread);
	struct thread_trace trace;

	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		/* A wait may have begun earlier. */
		const size_t first = MAX(series_from(all[i], within.start), all[i]->first + 1) - 1;

		for (size_t at = first; (trace = trace_of(series_at(all[i], at))).past &&
					trace.time.start <= within.end;
		     at++)
			if (trace.goroutine == goroutine && trace.time.end >= within.start)
				vec_push(&runs->all,
					 (struct goroutine_run){.time = trace.time,
								.on = {.thread = thread->thread}});
	}
	trace = trace_of(thread->unfinished ? &thread->unfinished->past : NULL);
	if (trace.goroutine == goroutine && trace.time.start <= within.end)
		vec_push(&runs->all, (struct goroutine_run){.time = trace.time,
							    .on = {.thread = thread->thread}});
}

static int compare_runs(const void *a, const void *b)
{
	return order(((const struct goroutine_run *)a)->time.start,
		     ((const struct goroutine_run *)b)->time.start);
}

/* The sightings off any thread that are nearest to TIME: 0 and PG_NEVER if there is none. */
static struct interval sightings_around(const struct time_series *sightings, uint64_t time)
{
	struct interval around = {0, PG_NEVER};
	const struct past_wait *at;
	size_t index = series_from(sightings, time);

	while ((at = series_at(sightings, index - 1)) &&
	       (sighted_at(at) >= time || !at->is.wait.count))
		index--;
	around.start = at ? sighted_at(at) : 0;
	while ((at = series_at(sightings, index)) && (sighted_at(at) <= time || !at->is.wait.count))
		index++;
	around.end = at ? sighted_at(at) : PG_NEVER;
	return around;
}

/* A wait's edge is exact. Between two moments, the change is taken to be halfway. */
static uint64_t border(uint64_t own, const struct thread_trace *other, uint64_t edge)
{
	return other->past->kind == RECORD_THREAD_WAIT ? edge : own / 2 + edge / 2;
}

/* Whether the goroutine went from RUN to NEXT without leaving its thread, as far as anyone saw. */
static bool continues(const struct history *history, uint32_t goroutine,
		      const struct goroutine_run *run, const struct goroutine_run *next)
{
	const uint32_t tid = run->on.thread.tid;

	if (next->on.thread.tid != tid)
		return false;

	const struct thread_trace other = nearest(history, tid, run->time.end, 1, 0);
	const struct thread_trace later =
		other.goroutine == goroutine ? nearest(history, tid, other.time.start + 1, 1, 0)
					     : other;

	return (!later.past || later.time.start >= next->time.start) &&
	       sightings_around(&history_of(history, goroutine)->waits, run->time.end).end >=
		       next->time.start;
}

/* Stretches RUN to where its thread had another goroutine, or none, but keeps it WITHIN. */
static void stretch_out(const struct history *history, uint32_t goroutine,
			struct goroutine_run *run, struct interval within)
{
	const struct time_series *sightings = &history_of(history, goroutine)->waits;
	const uint32_t tid = run->on.thread.tid;
	const struct thread_trace before = nearest(history, tid, run->time.start, -1UL, goroutine);
	const struct thread_trace after = nearest(history, tid, run->time.end, 1, goroutine);
	const struct past_mark *readying =
		series_before(&history_of(history, goroutine)->marks, run->time.start);
	uint64_t start = before.past ? border(run->time.start, &before, before.time.end) : 0;
	/* A thread that is still asleep has left no record of that. */
	uint64_t end = after.past ? border(run->time.end, &after, after.time.start) : run->time.end;

	if (run->on.ran_from <= run->time.start)
		start = MAX(start, run->on.ran_from);
	if (readying)
		start = MAX(start, readying->past.time);
	start = MAX(start, sightings_around(sightings, run->time.start).start);
	end = MIN(end, sightings_around(sightings, run->time.end).end);
	run->seen_from = run->time.start;
	run->time.start = MIN(MAX(MIN(start, run->time.start), within.start), within.end);
	run->time.end = MAX(MIN(MAX(end, run->time.end), within.end), run->time.start);
}

void goroutine_runs_find(const struct history *history, const struct thread *goroutine,
			 struct interval within, struct goroutine_runs *runs)
{
	size_t count = 0;

	map_for_each(entry, &history->threads) {
		const struct thread_history *thread = entry->value;

		if (thread->thread.pid == goroutine->pid && !pg_is_goroutine(entry->key))
			add_moments(thread, goroutine->tid, within, runs);
	}
	vec_sort(&runs->all, compare_runs);

	struct goroutine_run *const all = runs->all.items;

	vec_for_each(next, &runs->all) {
		if (!count || !continues(history, goroutine->tid, &all[count - 1], next)) {
			all[count++] = *next;
			continue;
		}
		all[count - 1].time.end = MAX(all[count - 1].time.end, next->time.end);
		all[count - 1].on.ran_from = all[count - 1].on.ran_from ?: next->on.ran_from;
	}
	runs->all.count = count;
	for (size_t i = 0; i < count; i++) {
		const uint64_t from = i ? all[i - 1].time.end : within.start;
		const uint64_t until =
			i + 1 < count ? MIN(all[i + 1].time.start, within.end) : within.end;

		stretch_out(history, goroutine->tid, &all[i],
			    (struct interval){from, MAX(from, until)});
	}
}
