/* Divides one window's time among the causes of all, as its rows come. */
#pragma once

#include "report/common/causes.h"

/* A zeroed one with causes is ready for a window. */
struct window_causes {
	const struct causes *causes;
	struct tally times; /* by the index of a cause */

	const struct report_window *window;
	struct pg_times left;
	struct tally samples;
};

/* WINDOW must last until the end. */
void window_causes_begin(struct window_causes *sum, const struct report_window *window);
void window_causes_add_part(struct window_causes *sum, const struct report_part *part);
void window_causes_add_wait(struct window_causes *sum, const struct report_wait *wait);
void window_causes_add_sample(struct window_causes *sum, const struct report_sample *sample);
/* Completes the times. Returns the heaviest cause, or NO_INDEX. */
uint32_t window_causes_end(struct window_causes *sum);
void window_causes_free(struct window_causes *sum);
