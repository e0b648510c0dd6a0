/*
 * Reads a rule's rings and its share of the tracker's, and queues the records for its worker. All
 * of it is used with the drainer locked.
 */
#pragma once

#include "recorder/tracker.h"
#include "recorder/worker.h"

struct rings;

/* What it points to outlives the rings. */
struct rings_spec {
	struct loop *loop;
	struct drainer *drainer; /* which is woken when one fills */
	struct gate *gate;	 /* mapped */
	const struct target *target;
	struct notifier *notifier;
	size_t queue_limit;
	struct tracker_spec tracker;
	size_t tracker_divisor; /* a new tracker's rings are this part of the gate's */
};

/* Starts to track the target's processes. On failure, too, the caller closes *OUT. */
int rings_open(const struct rings_spec *spec, struct rings **out, struct error *error);
/* Starts to read them. */
void rings_start(struct rings *rings, struct worker *worker);
/* NULL is allowed. */
void rings_close(struct rings *rings);

/* What does not fit in the worker's queue is dropped and counted. */
void rings_drain(struct rings *rings);
/* Whether anything has come since rings_account(). */
bool rings_have_news(const struct rings *rings);
/* Adds its counts to the gate's COUNTERS. If they then show new losses, it tells the user why. */
void rings_account(struct rings *rings, struct counters *counters, uint64_t now);

bool rings_are_mapped(const struct rings *rings);
/* Whether a CPU has come or gone since they were mapped. */
bool rings_are_stale(const struct rings *rings);
/* Maps them, unless they are mapped and not stale. It tells the user of a failure. */
void rings_renew(struct rings *rings);
/* Drains them first. */
void rings_unmap(struct rings *rings);
