/*
 * What "the same function" means for a set of stacks. Stacks end in libraries and the kernel, and
 * samples scatter under a hot function, so neither the whole stack nor its last frame will do.
 */
#pragma once

#include "report/common/selection.h"

/* All the stacks of one path. */
struct call {
	uint32_t path;
	uint32_t stack; /* the heaviest, for its lines */
	uint64_t stack_weight;
	uint64_t weight;

	/* Its outline. That of a cut stack starts with callers that it took from another. */
	const uint32_t *functions;
	uint32_t depth;
	uint32_t own;
	uint32_t grafted;

	/* Equal for calls in one function, and for those that also came there the same way. */
	uint64_t function_key;
	uint64_t caller_key;
};

/* A zeroed one with a selection is empty. */
struct calls {
	const struct selection *selection;
	VEC(struct call) list;
	struct map indexes; /* by path */
	uint64_t weight;
};

/* STACK may be NO_INDEX; that, or one with nothing to show, is left out. */
void calls_add(struct calls *calls, uint32_t stack, uint64_t weight);
void calls_free(struct calls *calls);

/*
 * Each sets the keys, after the last calls_add(). A running thread is in the deepest function that
 * it stayed in, if that weighs at least LEAST. A waiting one is in the program's innermost.
 */
void calls_group_running(struct calls *calls, uint64_t least);
void calls_group_waiting(struct calls *calls);
/* The call that STACK was added to, or NULL. */
const struct call *calls_find(const struct calls *calls, uint32_t stack);

/* Where in a program something happened. */
struct site_in_code {
	VEC(uint32_t) functions; /* outermost first; empty if nothing is known */
	uint32_t focus;		 /* the index of the one to name it by, or NO_INDEX */
	bool spread;		 /* most of it is in what that one calls */
	const char *file;	 /* with the line, in that function; or NULL */
	uint32_t line;
};

/* The calls that at least half of the weight was in. The caller frees the functions. */
struct site_in_code calls_common_site(struct calls *calls);
/* The heaviest of them. */
struct site_in_code calls_heaviest_site(const struct calls *calls);
