/*
 * Follows a capture as it is written, and reads only the rows that are new. No call leaves it open,
 * so whoever then waits to print holds up no writer. A failed call changes nothing.
 */
#pragma once

#include "report/live/line.h"

/* One with only a path is at the start of its capture. */
struct capture_tail {
	char *path;
	struct row_position read;
	int64_t open_window; /* a manual one, which is stored before it ends; or 0 */

	/* Known after the first call. */
	uint64_t recording;   /* the same in all the captures of one rotation */
	uint64_t kept_before; /* the windows in the earlier of those */
	uint64_t kept;	      /* the windows of this one that have been passed */
};

/* A zeroed one is empty. */
struct tail_news {
	char *lines;
	uint64_t count;
	bool has_more; /* a read gives only so many lines */
	uint64_t left_out;
	uint64_t slowest_left_out_ns;
};

struct tail_options {
	struct line_style *style;
	bool is_final;	  /* its writer has gone, so no window is still open */
	uint64_t slowest; /* reads to the end, and gives lines to only so many; or 0 */
};

/* Passes the windows that have ended. */
int capture_tail_skip(struct capture_tail *tail, struct error *error);
/* NEWS starts empty, and must be freed even after a failure. */
int capture_tail_read(struct capture_tail *tail, const struct tail_options *options,
		      struct tail_news *news, struct error *error);

static inline void tail_news_free(struct tail_news *news)
{
	free(news->lines);
}
