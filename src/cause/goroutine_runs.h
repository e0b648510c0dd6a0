/* When a goroutine was on which thread, from the samples, waits and marks that name it. */
#pragma once

#include "cause/timeline.h"

struct goroutine_run {
	struct interval time;
	struct witness on;
	uint64_t seen_from; /* its first moment that is not an estimate */
};

/* In time order, and none overlaps another. */
struct goroutine_runs {
	VEC(struct goroutine_run) all;
};

/*
 * Completes RUNS, which holds any moments that are known otherwise, for the time WITHIN. The thread
 * of GOROUTINE has its id for a tid.
 */
void goroutine_runs_find(const struct history *history, const struct thread *goroutine,
			 struct interval within, struct goroutine_runs *runs);

/* One of a thread's records. */
struct thread_trace {
	struct interval time;
	uint32_t goroutine;
	struct past *past; /* NULL if there is none */
};

/* The last that began before TIME, of those that tell which goroutine the thread had, if any. */
struct thread_trace trace_before(const struct history *history, uint32_t tid, uint64_t time);

/* When a goroutine's sighting, which is stored as a wait of its own, was made. */
static inline uint64_t sighted_at(const struct past_wait *sighting)
{
	return resumed_at(sighting);
}

/* SIGHTING may be NULL. */
static inline bool is_sighted_ready(const struct past_wait *sighting)
{
	return sighting && sighting->is.wait.count && !sighting->is.wait.blocked_ns;
}
