/* What each sample and wait stands for: the one place where a window's time is divided. */
#pragma once

#include "model/reason.h"
#include "report/common/selection.h"

/* What explains a part of a state's time. */
enum share_tag {
	TAG_NONE,
	TAG_PROBE,     /* it is perfgate's own */
	TAG_THROTTLED, /* runnable, but out of CPU quota */
	TAG_COUNT,
};

/* The frame that a format of only stacks adds under the innermost; NULL for TAG_NONE. */
const char *tag_frame(enum share_tag tag);

/* The frame that --follow puts before the stack of each thread of a chain. */
static inline char *waits_for_frame(const char *comm)
{
	return xasprintf("[waits for %s]", comm);
}

static inline uint64_t time_in_state(const struct pg_times *times, enum thread_state state)
{
	const uint64_t by_state[STATE_COUNT] = {times->running, times->runnable, times->blocked,
						times->unsampled};

	return by_state[state];
}

/* What a share's weight is, before it is weighed. */
enum measure {
	MEASURE_TIME,	  /* off the CPU, or unsampled: exact */
	MEASURE_RUNNING,  /* a window's running time, which clock samples divide if there are any */
	MEASURE_CLOCK,	  /* such a sample's period */
	MEASURE_CPU_TIME, /* a clock's period in a wide window, which stands for itself */
	MEASURE_EVENT,	  /* any other sample's */
};

/* The windows whose shares are summed together. */
enum population {
	POPULATION_MERGED,
	POPULATION_BASELINE,
	POPULATION_STILL_OPEN,
	POPULATION_COUNT,
};

/* Time off the CPU is divided twice in a window that has parts. */
enum share_view {
	VIEW_BOTH,
	VIEW_STACKS, /* by its waits */
	VIEW_PATH,   /* by its parts */
};

struct share {
	enum measure measure;
	uint32_t event; /* of a sample, or the clock that divides running time; else NO_INDEX */
	enum population population;
	enum share_view view;
	struct report_thread thread; /* in a sum, only its comm */
	uint32_t stack; /* never empty; NO_INDEX: [unattributed], or [unsampled] in that state */
	enum thread_state state;
	enum share_tag tag;
	uint32_t quota; /* with TAG_THROTTLED */
	enum reason reason;
	uint32_t resource; /* or NO_INDEX */
	uint32_t next;	   /* in links: whom the thread waited for; or NO_INDEX */
	uint32_t data_mapping;
	uint64_t weight; /* once weighed: nanoseconds, or with selection->event that event's unit */
	uint64_t count;	 /* of samples or waits */
	double late;	 /* the part of it, from 0 to 1, at or past the age of --after */
};

/* All the shares that differ only in their window and thread ids. */
struct sum {
	struct share share;
	uint64_t wall_ns; /* its weight in wall time */
};

/* Shares that are not yet weighed, as an array for vec_for_each(). None has a weight of 0. */
struct division {
	size_t count;
	struct share items[STATE_COUNT];
};

/*
 * LEFT starts as WINDOW's times. Each of its waits takes some, or each of its parts, and then the
 * rest is divided. VIEW says which it was.
 */
struct division divide_wait(const struct selection *selection, const struct report_window *window,
			    const struct report_wait *wait, struct pg_times *left);
struct division divide_part(const struct selection *selection, const struct report_window *window,
			    const struct report_part *part, struct pg_times *left);
struct division divide_rest(const struct selection *selection, const struct report_window *window,
			    struct pg_times left, enum share_view view);
struct share share_of_sample(const struct selection *selection, const struct report_window *window,
			     const struct report_sample *sample);
/* For a sample from before WINDOW. It is weighed already, in CPU time. */
struct share share_before(const struct selection *selection, const struct report_window *window,
			  const struct report_sample *sample);

/* Returns whether SHARE started a new sum. */
bool sums_add(struct selection *selection, const struct share *share);
/* After the last share: gives each sum its wall time. */
void sums_settle(struct selection *selection);

/* One share's part of its sum's weight. REMAINDERS, one for each sum, make the parts add up. */
uint64_t share_weigh(const struct selection *selection, const struct share *share,
		     uint64_t *remainders);

/* The sums, weighed. Clock samples are scaled to their windows' running time, exactly. */
struct share_walk {
	const struct selection *selection;
	bool on_path; /* divide time off the CPU by the critical path, where there is one */
	enum population population;
	size_t next;
	struct share share;
};

/* Steps WALK's share to the next sum that has a weight. */
bool shares_next(struct share_walk *walk);

/* The merged windows' wall time that REASON explains. */
uint64_t time_with_tag(const struct selection *selection, enum share_tag tag);

/* Whether the formats of only stacks show it. */
static inline bool in_profile(const struct share *share)
{
	return share->population == POPULATION_MERGED && share->view != VIEW_PATH;
}

static inline bool is_sample(const struct share *share)
{
	return share->measure >= MEASURE_CLOCK;
}

static inline struct report_link link_of_share(const struct share *share)
{
	return (struct report_link){share->thread, share->reason, share->resource, share->stack,
				    NO_INDEX,	   share->quota,  share->next,	   true};
}
