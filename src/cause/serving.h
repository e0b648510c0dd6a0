/* Which thread worked for a request at each moment, and what it waited for when none did. */
#pragma once

#include "cause/timeline.h"

struct service_span {
	uint64_t start;
	uint64_t end;
	bool worked; /* `who` did, and its history says how. Else the rest applies. */
	struct witness who;
	enum reason reason;
	const char *resource;
	struct stack *stack;
	bool busy; /* `who` is the root: it did something else, or nobody knows for whom */
};

/* In time order, from the window's start to its end. */
struct service {
	VEC(struct service_span) spans;
};

/* WINDOW has a `request`. Its marks carry TOKEN. */
struct service service_of(struct history *history, const struct window *window, uint64_t token);
