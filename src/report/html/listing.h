/*
 * Which windows the page lists one by one. A browser cannot take a day's, so past a limit they are
 * the slowest, and a priority sample of the rest (Duffield, Lund and Thorup, 2007): each of those
 * stands for some that are not listed, so that any sum over them is an unbiased estimate.
 */
#pragma once

#include "report/common/selection.h"

#define MAX_LISTED_WINDOWS 20000
#define MAX_LISTED_ROWS 1200000 /* their samples, waits and parts */

/* Each has a part of those limits. */
enum stratum {
	STRATUM_SLOWEST,
	STRATUM_SAMPLED,  /* the same windows, by chance in proportion to their durations */
	STRATUM_UNCLOSED, /* abandoned or still open, by equal chance */
	STRATUM_BASELINE, /* likewise */
	STRATUM_COUNT,
};

struct page_listing {
	/* A stratum lists the windows whose priority in it is higher. 0 lists all. */
	double thresholds[STRATUM_COUNT];
	size_t most_windows;
	uint64_t most_samples; /* of one window; more are thinned */
};

int listing_choose(const struct selection *selection, struct page_listing *listing,
		   struct error *error);
/* How many windows WINDOW stands for, with itself; 0 if it is not listed. */
double listing_weight(const struct page_listing *listing, const struct report_window *window);
bool listing_has_all(const struct page_listing *listing);
