/*
 * A capture's counters, histogram and labels, by time. A slice runs from one commit to the next, or
 * on over more of them where so many slices would take more than their share of the disk. The open
 * one is written again at each commit.
 */
#pragma once

#include "capture/store.h"
#include "model/counters.h"
#include "model/label_tally.h"

/* Times count from the capture's start. */
struct slice_series {
	bool is_open;
	bool changed; /* since it was committed */
	uint64_t start;
	uint64_t end;
	uint64_t closed_rows;
	uint64_t closed_bytes;
	uint64_t open_rows;
	uint64_t open_bytes;
};

/* A zeroed one is empty. */
struct capture_slices {
	uint64_t time; /* of the last commit */

	struct slice_series totals;
	struct counters counters; /* of its open slice */
	struct histogram histogram;
	struct counters counted; /* since the capture began */
	struct histogram histogrammed;

	struct slice_series labels;
	/* Of its open slice. The capture's own cannot serve: it ranks labels over the whole time.
	 */
	struct label_tally tally;
	bool has_new_labels;
	uint64_t last_name;
};

/* What a commit knows. The counts are since the capture began. */
struct slice_news {
	uint64_t time;
	uint64_t quiet_until; /* no window ended between the last commit and this */
	const struct counters *counters;
	const struct histogram *histogram;
};

void capture_slices_add_labels(struct capture_slices *slices, const struct label_batch *batch);
/* GROUP is a kept window's label, by label_group(). */
void capture_slices_keep(struct capture_slices *slices, const char *group, uint64_t kept_ns);
void capture_slices_write(struct capture_slices *slices, const struct slice_news *news,
			  struct capture_store *store);
/* After a commit that succeeded. One that fails loses nothing: the open slices go on. */
void capture_slices_committed(struct capture_slices *slices);
