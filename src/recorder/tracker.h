/*
 * The stream of mappings, forks, execs and exits, which all rules share. The kernel so writes each
 * record once, and no event is bound to a cgroup, which would slow every context switch.
 */
#pragma once

#include "gate/gate.h"
#include "recorder/loop.h"
#include "target/membership.h"

struct tracker;

/* Rules share a tracker if they agree on these. */
struct tracker_spec {
	bool data_mappings;
	uint64_t cpu_changes; /* loop_cpu_changes(), from before the gate was mapped */
};

/* Embed it, and set the first two members. All of it is used with the loop locked. */
struct subscription {
	struct subscriber subscriber;
	/* Follows each batch of records that the tracker has read on its own account. */
	void (*flush)(struct subscription *subscription);

	struct tracker *tracker; /* or NULL */
	uint64_t lost;		 /* records of anyone's, through all its subscriptions */
};

/* Has GATE announce arrivals to a tracker. If that is new, its rings take up to RING_SIZE each. */
int tracker_subscribe(struct loop *loop, struct tracker_spec spec, size_t ring_size,
		      struct gate *gate, struct subscription *subscription, struct error *error);
/* It need not be subscribed. */
void tracker_unsubscribe(struct subscription *subscription);

/* Gives every subscriber its records up to now. Returns that time. */
uint64_t tracker_drain(struct tracker *tracker);
