/* One of the selection's own windows in time order: what held it up at each moment. */
#pragma once

#include "report/common/shares.h"

struct window_step {
	uint64_t from; /* ages */
	uint64_t to;
	struct share share;
};

struct window_steps {
	VEC(struct window_step) list; /* in order; of a wide window, only its own thread's waits */
	/* Waits that were summed have no time of their own, and lie within the running steps. */
	uint64_t summed_waits;
	uint64_t summed_ns;
};

/* The samples of EVENT, which may be NO_INDEX, divide each stretch on the CPU. */
struct window_steps steps_of(const struct selection *selection, const struct report_window *window,
			     uint32_t event);
void steps_free(struct window_steps *steps);
