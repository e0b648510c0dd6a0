/* A flame chart: what a thread did in turn, as nested slices that last while their frame does. */
#pragma once

#include "report/common/selection.h"
#include "report/trace/events.h"

/* A zeroed one with a selection and a writer is empty. */
struct chart {
	const struct selection *selection;
	struct event_writer *writer;
	struct track track;
	uint64_t reached;
	VEC(struct chart_slice) slices; /* as they began, which is how readers want them */
	VEC(size_t) open;		/* in slices, the outermost first */
	size_t depth;			/* how many of those the step being added has so far */
};

/*
 * A step is a begin, then its rows from the top down, then an end. A row goes on from the step
 * before if it and all above it are the same, and there is no gap.
 */
void chart_begin(struct chart *chart, struct track track, uint64_t tick);
/* "running", "waiting for a lock"... */
void chart_reason(struct chart *chart, const struct report_link *link);
/* A row for each function. STACK may be NO_INDEX. */
void chart_stack(struct chart *chart, uint32_t stack);
void chart_waits_for(struct chart *chart, struct report_thread thread);
void chart_end(struct chart *chart, uint64_t tick);

/* Ends every slice, and writes them. */
void chart_flush(struct chart *chart);
void chart_free(struct chart *chart);
