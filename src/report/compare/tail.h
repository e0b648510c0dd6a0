/*
 * Whether one set of durations has more long ones than another. It only counts how many exceed
 * each length, so it assumes no distribution, and one huge outlier weighs as one window.
 */
#pragma once

#include <stdbool.h>

#include "base/vec.h"

/* Some windows, of one of the histogram's buckets or of several. */
struct tail_sums {
	double count;	/* each window by its weight */
	double squares; /* of the weights */
	double placed;	/* those whose time is known, each as one */
	double pairs;	/* the ordered pairs of those that share an episode */
};

struct tail_bin {
	uint64_t start; /* the bucket's number */
	struct tail_sums sums;
};

/* A zeroed one is empty. */
struct tail {
	VEC(struct tail_bin) bins; /* in order */
	/* One hiccup slows many windows. Those that overlap, or lie this near, are one episode. */
	uint64_t episode_gap_ns;
	int64_t episode_end;
	VEC(uint32_t) episode; /* its windows' buckets */
};

/* Adds WINDOWS that each stand for WEIGHT. */
void tail_add(struct tail *tail, uint32_t bucket, double windows, double weight);
/* Tells when one of them was. Windows come roughly as they ended. */
void tail_place(struct tail *tail, uint32_t bucket, int64_t start, uint64_t duration_ns);
/* After the last. */
void tail_settle(struct tail *tail);
/* Or NULL. */
struct tail_bin *tail_find(const struct tail *tail, uint32_t bucket);
void tail_free(struct tail *tail);

/* One side of a test. */
struct tail_side {
	const struct tail *known;
	const struct tail *unknown; /* what may belong to it as well; or NULL */
	const struct tail *weights; /* the windows that KNOWN was looked for in; or NULL */
	double windows;		    /* of any length */
	double recorded_ns;
};

/* The length at which two sides differ most surely. */
struct tail_verdict {
	double p;	  /* the chance of such a difference between equal sides; 1 if none */
	double p_if_lone; /* the same if no windows came in bursts, and perhaps at another length */
	uint64_t over_ns;
	double before_ratio; /* of the windows: those that took that long */
	double after_ratio;
};

struct tail_verdict tail_test(const struct tail_side *before, const struct tail_side *after);
