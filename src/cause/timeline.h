/* Reads one thread's history as stretches of time, and says why it waited. */
#pragma once

#include "cause/history.h"

/* A thread, from a time at which it is known to have been on a CPU. */
struct witness {
	struct thread thread;
	uint64_t ran_from; /* its last switch-in by then; 0 if unknown */
};

enum stretch_kind {
	STRETCH_RUNNING,
	STRETCH_WAITING,
	STRETCH_UNFOLLOWED,
	STRETCH_LOST,
};

struct stretch {
	enum stretch_kind kind;
	uint64_t until;
	/* The wait itself; for running, the one that follows, or NULL. */
	struct past_wait *wait;
	struct interval run; /* for running: all of it, as far as it is known */
};

/* What the thread did from FROM on. It ends after FROM, and by UNTIL. */
struct stretch stretch_at(const struct history *history, const struct witness *witness,
			  uint64_t from, uint64_t until);

/* The named sample of a clock that is nearest to TIME, of those WITHIN; or NULL. */
const struct sample *sample_near(struct history *history, uint32_t tid, uint64_t time,
				 struct interval within);
/* The named sample taken as the thread next woke another, from TIME to UNTIL; or NULL. */
const struct sample *waking_after(struct history *history, uint32_t tid, uint64_t time,
				  uint64_t until);

/* The time around TIME in which the thread did not sleep, though it may have been preempted. */
struct interval awake_around(const struct history *history, uint32_t tid, uint64_t time);
/* The stack of the thread's preemption that is nearest to TIME, of those WITHIN; or NULL. */
struct stack *preemption_near(struct history *history, uint32_t tid, uint64_t time,
			      struct interval within);

/* Why the thread was blocked. It names WAIT. */
enum reason reason_of_wait(struct history *history, struct past_wait *wait);
/* Whether WAIT is an event loop's or a scheduler's, for whatever comes first. It names WAIT. */
bool is_loop_wait(struct history *history, struct past_wait *wait);
/* Whether STACK, which may be NULL, is under a well-known loop that runs callbacks. */
bool is_in_event_loop(const struct stack *stack);
bool is_in_timer_callback(const struct stack *stack);
/* In a function that reads from a socket and then acts on what it read. */
bool is_in_read_callback(const struct stack *stack);
/* Whether both are on one futex, or in one place in the code. It names them. */
bool is_same_place(struct history *history, struct past_wait *a, struct past_wait *b);
