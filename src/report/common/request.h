/* What a report is asked for: which captures, which of their windows, and in what format. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "capture/uid.h"

/* The `to` of a range that has only a start. */
#define RANGE_NO_END ((uint64_t)INT64_MAX)

/* Windows that ended after FROM and no later than TO, in nanoseconds of CLOCK. */
struct report_range {
	clockid_t clock; /* CLOCK_MONOTONIC or CLOCK_REALTIME */
	uint64_t from;
	uint64_t to; /* 0: every window */
};

/* Which windows a report is of. A zeroed one chooses all. */
struct report_filter {
	const char *rule; /* only the captures of this rule, by name or trigger; or NULL */
	struct report_range range;
	const char *label;	    /* a shell pattern, or NULL */
	uint64_t slower_than_ns;    /* faster windows count as seen, but not as kept */
	int64_t window;		    /* only the window of this id, or 0 */
	struct capture_tag capture; /* that window's, if it was named by its uid; else empty */
};

/* The ids of a row in each of a capture's tables that grow with its windows. */
struct row_position {
	int64_t window;
	int64_t sample;
	int64_t wait;
	int64_t part;
};

struct row_slice {
	struct row_position after;
	struct row_position last;
};

/* What --compare compares with. A zeroed one asks for no comparison. */
struct report_base {
	const char *path; /* a capture or a folder, whatever its time; or NULL */
	uint64_t age_ns;  /* else the request's range, which must have a start, this much earlier */
};

struct report_progress {
	/* FRACTION runs from 0 to 1 within each STEP, such as "reading". */
	void (*update)(struct report_progress *progress, const char *step, double fraction);
};

struct report_request {
	const char *const *paths; /* finished or still being written; there may be none */
	size_t path_count;
	/*
	 * The paths may be folders, and a file among several that cannot be read is skipped. The
	 * process must not be writing any of them.
	 */
	bool from_user;
	const struct report_format *format;
	struct report_filter filter;
	struct report_base compare;
	const char *event;   /* this event alone, or NULL for wall time */
	int64_t latest_rows; /* only the last windows, with about this many rows a table; or 0 */
	const struct row_slice *slice; /* only these rows, of the one capture; or NULL */
	bool without_labels;	       /* as if the rule had no --label */
	bool follow;		       /* stacks go on into the threads that they waited for */
	bool before;		       /* add what the target did before each window opened */
	bool colour;
	FILE *warnings;			  /* for what a format of only stacks is missing; or NULL */
	struct report_progress *progress; /* or NULL */
};

/* Tells the request's observer, if it has one, that DONE of ALL are. */
static inline void report_progress(const struct report_request *request, const char *step,
				   size_t done, size_t all)
{
	if (request->progress)
		request->progress->update(request->progress, step,
					  done < all ? (double)done / (double)all : 1);
}
