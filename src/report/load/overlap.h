/* Wide windows overlap, and a capture stores a sample that they share under the oldest alone. */
#pragma once

#include "report/common/selection.h"

/* Whether WINDOW's time and scope cover SAMPLE, whichever window of its capture holds it. */
bool window_admits(const struct report_window *window, const struct report_sample *sample);

/* When a wide window was sampled. */
struct opening {
	uint64_t reach;
	int64_t from;
	int64_t to;
	int64_t window; /* its id */
};

/* With room to sort it. */
#define OPENING_BYTES (2 * sizeof(struct opening))

/* Of one capture. A zeroed one is empty. */
struct openings {
	VEC(struct opening) list;
};

void openings_add(struct openings *openings, const struct report_window *window);
/* Nothing may be added after it. */
void openings_sort(struct openings *openings);
/* The id of a window that admits SAMPLE, or -1. */
int64_t openings_find(const struct openings *openings, const struct report_sample *sample);
