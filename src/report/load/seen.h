/*
 * The windows that a capture saw, kept or not, within the filter's range and label.
 *
 * Kept windows are placed by their rows. The others are known only by the slice of time that they
 * ended in, so a slice that the range cuts gives all of those, or none: whichever is nearer.
 */
#pragma once

#include "model/label_batch.h"
#include "report/load/filter.h"
#include "report/load/loader.h"

/* Where some windows ended. */
struct seen_slice {
	uint32_t capture;
	struct time_span span; /* without slices, all of the capture */
	const char *label;     /* only with by_label: SQL by its shape, or NULL for the rest */
};

struct seen_visitor {
	/* Windows that idled until the end are among them. */
	void (*add)(struct seen_visitor *visitor, const struct seen_slice *slice,
		    const struct label_windows *windows);
	bool by_time;  /* slices are read even where the capture's totals would do */
	bool by_label; /* nothing comes of a capture that has no counts by label */
};

/* Of the open capture. Returns how closely that followed the filter. */
struct count_precision load_seen(struct loader *loader, struct seen_visitor *visitor);
/* Of the captures of RULE, which may be NO_INDEX for all. */
int selection_scan_seen(const struct selection *selection, uint32_t rule,
			struct seen_visitor *visitor, struct error *error);

/* Whether the range leaves out a part of the open capture. */
bool range_cuts_capture(const struct loader *loader);
/* Whether the windows of SLICE that were not kept count as being in RANGE. */
bool slice_is_counted(struct time_span slice, struct time_span range);
