/* What slow windows do that those of --baseline do not, by call path. */
#pragma once

#include "report/common/shares.h"

/* The mean weight in one window. */
struct contrast {
	uint32_t path;	    /* or NO_INDEX */
	struct share share; /* one of those that it sums, for its state and reason */
	double slow;	    /* kept windows, from the age of --after on */
	double typical;	    /* baseline windows, over the same ages */
	double early;	    /* baseline windows, before that age: a hint at the unsampled part */
};

struct difference {
	VEC(struct contrast) contrasts; /* the largest slow - typical first */
	size_t slow_windows;
	size_t typical_windows; /* 0: there is no baseline, and no contrast */
	uint64_t typical_ns;	/* their mean duration */
};

struct difference difference_of(const struct selection *selection);
void difference_free(struct difference *difference);
