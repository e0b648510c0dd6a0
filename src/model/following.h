/* What the target's threads did while they were followed, whichever window they worked for. */
#pragma once

#include "model/window.h"

/* Waits that had no record of their own, because they were brief or there were too many. */
struct unsent_waits {
	uint32_t count;
	bool alike; /* the wait that they come with stands for them; else nothing is known */
	uint64_t blocked_ns;
	uint64_t runnable_ns;
};

/*
 * A thread ran from `ran_from` to `wait.start`, but for the `unsent` waits, and then waited. If
 * `wait.count` is 0 it did not wait: the record only tells of the unsent ones up to then.
 */
struct thread_wait {
	struct wait wait; /* first, so that a record's `wait` is this too */
	struct thread thread;
	uint64_t ran_from; /* where its previous record ends, or its switch-in; 0 if unknown */
	struct unsent_waits unsent;
	uint32_t site; /* the same for a thread's waits in one place and of like length; or 0 */

	uint64_t waker_ran_from; /* the waker's last switch-in; 0 if unknown */
	bool by_interrupt;	 /* `wait.waker` is only who was interrupted */
	bool waker_in_target;
	bool holder_in_target;
	bool unfinished; /* the thread was still off the CPU as a window timed out */
	/* It was runnable before following began, so its waker and its throttling are unknown. */
	bool partial;
};

/* Sent when following starts, with `until` at PG_NEVER, and again when it stops. */
struct period {
	uint64_t from;
	uint64_t until;
};

/* A thread has turned to a socket. Its last one before following began comes late, out of order. */
struct mark {
	enum pg_mark_kind kind;
	struct thread thread;
	struct resource socket;
	uint64_t arrived;  /* of a read: when what it read had come; 0 if unknown */
	uint64_t asked_at; /* of a peer's read: the last send on that socket; 0 if unknown */
	uint32_t asked_by; /* that thread */
};
