/* Who kept a parked goroutine waiting: those that readied it, and the waiters in front of it. */
#pragma once

#include "cause/goroutine_runs.h"

/* The goroutine that readied another, and a moment at which it ran. */
struct readier {
	struct thread_trace trace; /* without a past if it is not known */
	struct thread thread;
	bool is_timer;
};

/* A goroutine's wait in one place. */
struct park {
	const struct thread *goroutine;
	const struct past_wait *sighting;
	const struct past_wait *later;	  /* the next sighting, or NULL */
	const struct goroutine_run *next; /* or NULL */
};

/* A lock was the readier's up to then. */
struct goroutine_tenure {
	struct readier readier;
	uint64_t until;
};

/* In time order. */
struct goroutine_tenures {
	VEC(struct goroutine_tenure) all;
};

/* The last that was seen to ready GOROUTINE, WITHIN. */
struct readier readier_seen(const struct history *history, uint32_t goroutine,
			    struct interval within);
struct readier readier_of(struct history *history, const struct park *park);
/* Appends those that ended within TIME, of the others that waited for the same as PARK. */
void tenures_in_front(struct history *history, const struct park *park, struct interval time,
		      struct goroutine_tenures *tenures);
