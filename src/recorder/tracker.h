/*
 * The stream of mappings, forks, execs and exits, which all rules share. The kernel so writes each
 * record once, and no event is bound to a cgroup, which would slow every context switch.
 *
 * The calls lock the loop, but not while they open events or read /proc.
 */
#pragma once

#include "gate/gate.h"
#include "model/record.h"
#include "recorder/drainer.h"
#include "target/membership.h"

struct tracker;

/* Rules share a tracker if they agree on these. */
struct tracker_spec {
	bool data_mappings;
	uint64_t cpu_changes; /* loop_cpu_changes(), from before the gate was mapped */
};

/* Set the first three members. One thread at a time may use it. */
struct subscription {
	const struct target *target;
	struct drainer *drainer; /* which is woken when records wait */
	size_t byte_limit;	 /* of those */

	struct tracker *tracker; /* or NULL */
	/* Records of anyone's that the kernel lost, through all its subscriptions; and its own. */
	_Atomic uint64_t lost;

	/* Used with the loop locked. */
	struct subscriber subscriber;
	struct record_list records;
	bool has_overflowed;
	bool must_scan;
};

/* Has GATE announce arrivals to a tracker. If that is new, its rings take up to RING_SIZE each. */
int tracker_subscribe(struct loop *loop, struct tracker_spec spec, size_t ring_size,
		      struct gate *gate, struct subscription *subscription, struct error *error);
/* It need not be subscribed. */
void tracker_unsubscribe(struct subscription *subscription);

/* Moves its records up to now to the end of OUT. Returns that time. */
uint64_t tracker_take(struct subscription *subscription, struct record_list *out);
