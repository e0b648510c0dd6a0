/*
 * Merges shares into causes: by reason, resource and function, of the window's own thread and of
 * the root that it waited for. Every share belongs to exactly one.
 */
#pragma once

#include "report/common/calls.h"
#include "report/common/shares.h"
#include "report/common/tally.h"

/* How many a report lists for people. */
#define CAUSES_SHOWN 5

/* What the threads at one place in a cause's chain were doing. */
struct activity {
	struct report_link link; /* of the heaviest of them */
	struct site_in_code site;
	bool has_stacks;
	bool is_shared;	      /* by all of the threads; else it is only that of LINK's */
	struct tally threads; /* by thread_key() */
	struct tally leaves;  /* of running threads: by innermost function */
};

struct cause {
	uint64_t weight;
	enum thread_state state;
	VEC(struct activity) chain; /* the window's own thread, and so on to the root */
};

/* A zeroed one with a selection is empty. */
struct causes {
	const struct selection *selection;
	bool of_event;		/* the weights are not wall time */
	VEC(struct cause) list; /* the heaviest first */
	uint64_t total;
	uint32_t heaviest_running; /* the first with time on the CPU, or NO_INDEX */

	VEC(struct cause_member) members;
	struct map member_indexes;
};

/* SHARE is weighed. */
void causes_add(struct causes *causes, const struct share *share);
/* After the last share: makes the list. */
void causes_settle(struct causes *causes);
void causes_free(struct causes *causes);

/* Of the merged windows, in wall time or in the selection's event. */
struct causes causes_of_profile(const struct selection *selection);
/* Of the wall time of every kept window that has states and a duration. */
struct causes causes_of_windows(const struct selection *selection);

/* Whether a cause of that reason is the same wherever its thread was. */
bool strikes_anywhere(enum reason reason);

/* The index of the cause that holds shares like this one, or NO_INDEX. */
uint32_t cause_of_share(const struct causes *causes, const struct share *share);

/* The key of a thread in a tally. Its tid is 0 where only its name means anything. */
static inline uint64_t thread_key(struct report_thread thread)
{
	return (uint64_t)(thread.pid ? thread.tid : 0) << 32 | thread.comm;
}
