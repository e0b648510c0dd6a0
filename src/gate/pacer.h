/*
 * The loader's side of pacing: a real-time thread that issues the enabler ioctl. Under the timer
 * pacer it serves only what a CPU's timer cannot start by itself.
 */
#pragma once

#include "gate/lanes.h"

struct pacer_thread;

/* With the `always` pacer it just starts every set. LANES must not change until it is stopped. */
int pacer_start(const struct object *object, const struct settings *settings,
		const struct lanes *lanes, struct notifier *notifier, struct pacer_thread **out,
		struct error *error);
/* NULL is allowed. */
void pacer_stop(struct pacer_thread *pacer);

/* Under `always`, stops or restarts the interrupts, which shedding windows would not save. */
void pacer_rest(struct pacer_thread *pacer, bool resting);

/* Has a CPU's perf clock take over from a timer that the kernel has stopped serving. */
void pacer_review(const struct pacer_thread *pacer, uint64_t now);
