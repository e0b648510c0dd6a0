/* Wide windows overlap, and a capture stores a sample that they share under the oldest alone. */
#pragma once

#include "report/model.h"

/* Whether WINDOW's time and scope cover SAMPLE, whichever window holds it. */
bool window_admits(const struct model *model, const struct model_window *window,
		   const struct model_sample *sample);

/*
 * The oldest may be a baseline or an abandoned window, which no merged profile shows. This gives
 * its samples to a merged window that admits them, and leaves the samples unsorted.
 */
void pass_on_shared_samples(struct model *model);
