/*
 * The stream of mappings, forks, execs and exits, which all rules share. The kernel so writes each
 * record once, and no event is bound to a cgroup, which would slow every context switch.
 */
#pragma once

#include "gate/gate.h"
#include "target/membership.h"
#include "recorder/loop.h"

struct tracker;

/* Embed it, and set the first two members. All of it is used with the loop locked. */
struct subscription {
	struct subscriber subscriber;
	/* Follows each batch of records that the tracker has read on its own account. */
	void (*flush)(struct subscription *subscription);

	struct tracker *tracker; /* or NULL */
	const struct object *object;
	uint64_t lost; /* records of anyone's, through all its subscriptions */
};

/* GATE's rings must be mapped, when loop_cpu_changes() was CPU_CHANGES. */
int tracker_subscribe(struct loop *loop, const struct gate *gate, uint64_t cpu_changes,
		      struct subscription *subscription, struct error *error);
/* It need not be subscribed. */
void tracker_unsubscribe(struct subscription *subscription);

/* Gives every subscriber its records up to now. Returns that time. */
uint64_t tracker_drain(struct tracker *tracker);
