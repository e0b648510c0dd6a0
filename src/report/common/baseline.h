/* Divides windows' time, or one event, among call paths. */
#pragma once

#include "report/common/selection.h"

enum state {
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_BLOCKED,
	STATE_UNSAMPLED,
	STATE_COUNT,
};

/* What explains a part of a state's time. */
enum reason {
	REASON_STACK,
	REASON_PROBE,	  /* it is perfgate's own */
	REASON_THROTTLED, /* runnable, but out of CPU quota */
	REASON_COUNT,
};

/* The frame that a format of only stacks adds under the innermost; NULL for REASON_STACK. */
const char *reason_frame(enum reason reason);

/* "running", "runnable", "blocked" or "unsampled". */
const char *state_name(enum state state);

/* Nanoseconds, or with model->event that event's unit, all of it STATE_RUNNING. */
struct slice {
	uint32_t comm;
	uint32_t path; /* MODEL_NONE: [unattributed], or [unsampled] in that state */
	enum state state;
	enum reason reason;
	uint64_t weight;
};

/* One slice for each comm, path, state and reason, the heaviest first. */
struct profile {
	VEC(struct slice) slices;
};

/* All windows that model_merges(). Thread-scope windows add up to their exact wall time. */
struct profile profile_merged(const struct model *model);

void profile_free(struct profile *profile);

/* The mean weight in one window. */
struct contrast {
	uint32_t path; /* or MODEL_NONE */
	enum state state;
	enum reason reason;
	uint32_t quota; /* with REASON_THROTTLED */
	double slow;	/* kept windows, from the age of --after on */
	double typical; /* baseline windows, over the same ages */
	double early;	/* baseline windows, before that age: a hint at the unsampled part */
};

struct difference {
	VEC(struct contrast) contrasts; /* the largest slow - typical first */
	size_t slow_windows;
	size_t typical_windows; /* 0: there is no baseline, and no contrast */
	uint64_t typical_ns;	/* their mean duration */
};

struct difference difference_of(const struct model *model);
void difference_free(struct difference *difference);
