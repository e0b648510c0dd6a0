/*
 * Condenses a profile to a few causes. Real stacks are too varied to list, so a cause is the
 * deepest call that still holds a good part of the weight, with whatever it calls that no other
 * cause took.
 */
#pragma once

#include "report/common/shares.h"
#include "report/common/tally.h"

/* How many a report lists. */
#define CAUSES_SHOWN 5

struct cause {
	enum thread_state state;
	enum share_tag tag; /* any but TAG_NONE is one cause, whatever its stacks */
	uint32_t quota;	    /* with TAG_THROTTLED */
	uint64_t weight;
	uint32_t path;	  /* its heaviest, or NO_INDEX */
	uint32_t depth;	  /* how many of that path's functions, from the outermost, it stands for */
	bool spread;	  /* much of its weight is deeper than that */
	double precision; /* DEPTH, as a part of its stacks' mean depth */

	/* Only from causes_of_selection(). */
	struct tally stacks;
	struct tally others; /* by thread_key(): wakers when blocked, holders when runnable */
};

struct causes {
	VEC(struct cause) list; /* the heaviest first; they need not add up to the total */
	uint64_t total;
};

/* The key by which a tally of paths feeds causes_of_paths(). */
static inline uint64_t cause_key(uint32_t path, enum thread_state state, enum share_tag tag,
				 uint32_t quota)
{
	if (tag == TAG_NONE)
		return (uint64_t)state << 32 | path;
	return (uint64_t)tag << 40 |
	       (tag == TAG_PROBE ? 0 : (uint64_t)STATE_RUNNABLE << 32 | quota);
}

static inline uint64_t share_cause_key(const struct selection *selection, const struct share *share)
{
	return cause_key(stack_path(selection, share->stack), share->state, share->tag,
			 share->quota);
}

/* The key of a thread in a tally. Its tid is 0 where only its name means anything. */
static inline uint64_t thread_key(struct report_thread thread)
{
	return (uint64_t)(thread.pid ? thread.tid : 0) << 32 | thread.comm;
}

/* The scheduler, the way into the kernel, and the start of a program or thread. */
bool is_boilerplate(const struct report_function *function);

/* At most WANTED causes, and one more for unsampled time. */
struct causes causes_of_paths(const struct selection *selection, const struct tally *paths,
			      size_t wanted);
struct causes causes_of_selection(const struct selection *selection, size_t wanted);
void causes_free(struct causes *causes);

/* A cause that stands for one stack, which may be NO_INDEX. It holds nothing to free. */
struct cause cause_of_stack(const struct selection *selection, uint32_t stack,
			    enum thread_state state);
