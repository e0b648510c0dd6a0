/* Where the time, or an event, went; and how that differs from typical windows. */
#pragma once

#include "report/common/causes.h"
#include "report/text/screen.h"

/* Of the wall time, or of the selection's event. */
void print_causes(const struct screen *screen);
/* Of each other event that was sampled. */
void print_other_events(const struct screen *screen);
void print_baseline(const struct screen *screen);

enum cause_detail {
	DETAIL_CHAIN,	/* what each thread did */
	DETAIL_CALLERS, /* and the callers at the two ends */
	DETAIL_CALLEES, /* and what went on below them */
};

/* Goes on from COLUMN, and has its other lines there too. */
void print_cause(const struct screen *screen, size_t column, const struct causes *causes,
		 const struct cause *cause, enum cause_detail detail);
/* The same, without the window's own thread. */
void print_chain(const struct screen *screen, size_t column, const struct causes *causes,
		 const struct cause *cause, enum cause_detail detail);
