/* What a report could not read, and how closely its counts follow its filter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

struct skipped_file {
	char *raw_path;
	char *reason; /* a sentence that names it */
	bool was_deleted;
};

/* A zeroed one is empty. */
struct report_omissions {
	VEC(struct skipped_file) skipped;
	char *uncovered; /* if no capture covers the range, what they do cover; else NULL */
	struct string_list absent_rules; /* none of whose captures is in the range */
	size_t deleted_late; /* captures that were summed, and had gone when they were read again */
};

/* Of `seen` and the percentiles. Kept windows follow a filter exactly. */
struct count_precision {
	uint64_t edge_ns;	/* how far from an end of the range the counting began or ended */
	uint64_t label_edge_ns; /* the same for each label's */
	uint32_t of_whole_capture; /* captures that have no counts by time */
	uint32_t of_every_label;   /* captures that have none by label */
	uint64_t of_unknown_label; /* windows whose label is not on record */
	uint64_t by_literals;	   /* kept windows that --label chose, but not by their shape */
	uint64_t missed;	   /* windows of any label that were shed or lost */
	bool hides_outcomes;	   /* "too fast" stands for all that were not kept */
};

void omissions_free(struct report_omissions *omissions);
