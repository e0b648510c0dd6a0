/* A window's critical path: its time in parts, each with the chain of threads that it waited for.
 */
#pragma once

#include "model/reason.h"
#include "model/window.h"

/* A chain that is longer keeps its first links and its root. */
#define MAX_CHAIN 16

/* What one thread was doing. */
struct path_link {
	struct thread thread;
	enum reason reason;
	const char *resource; /* or NULL */
	const char *cgroup;   /* of a thread outside the target; else NULL */
	struct stack *stack;  /* or NULL */
	/* With REASON_THROTTLED, the cgroup's CPU time in each period; 0 if unknown. */
	uint64_t quota_ns;
	uint64_t quota_period_ns;
};

/* A window's parts follow one another from its start to its end. */
struct path_part {
	uint64_t start;
	uint64_t duration_ns;
	/* Running has no stack here: the window's samples divide it. */
	enum thread_state state;
	/* The window's own thread, then whom that waited for, and so on to the root. At least one.
	 */
	const struct path_link *links;
	size_t link_count;
};
