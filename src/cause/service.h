/* Which thread worked for a request at each moment, and what it waited for when none did. */
#pragma once

#include "cause/timeline.h"
#include "model/path.h"

struct service_span {
	uint64_t start;
	uint64_t end;
	bool worked; /* `who` did, and its history says how. Else the rest applies. */
	struct witness who;
	enum reason reason;
	const char *resource;
	struct stack *stack;
	bool busy; /* `who` is the root: it did something else, or nobody knows for whom */
	/* A goroutine waits for others: a thread that is the root if `busy`, or else a root's link.
	 */
	struct witness behind;
	struct path_link root;
};

/* In time order, from the window's start to its end. */
struct service {
	VEC(struct service_span) spans;
};
