/*
 * The loader's side of pacing: a real-time thread that issues the enabler ioctl. Under the timer
 * pacer it serves only what a CPU's timer cannot start by itself.
 */
#pragma once

#include "gate/percpu_events.h"

struct pacer_thread;

/* With the `always` pacer it just starts every set. EVENTS must not change until it is stopped. */
int pacer_start(const struct gate_object *object, const struct pg_config *config,
		const struct percpu_events *events, struct notifier *notifier,
		struct pacer_thread **out, struct error *error);
/* NULL is allowed. */
void pacer_stop(struct pacer_thread *pacer);

/* Call it at every tick. SHEDDING: the budget lets no window be sampled. */
void pacer_tend(struct pacer_thread *pacer, bool shedding, uint64_t now);
