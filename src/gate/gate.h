/*
 * One rule's presence in the kernel: its programs, probes, events, enabler, budget and pins. One
 * thread at a time may use a gate.
 */
#pragma once

#include "gate/threshold.h"
#include "model/counters.h"
#include "model/following.h"
#include "model/label_batch.h"
#include "model/notice.h"
#include "model/tracking.h"
#include "model/traffic.h"
#include "perf/channel.h"
#include "rule/rule.h"
#include "target/target.h"

struct gate;
struct before_clocks;

/* What it points to outlives the gate. */
struct gate_spec {
	const struct rule *rule;
	struct target *target;
	const char *command_path; /* what the target is about to run, or NULL */
	bool in_pid_namespace;
	struct notifier *notifier;
	size_t ring_size;	  /* of one CPU's samples, at most */
	uint32_t thread_capacity; /* threads with a window at once */
	/* Empties the rings. The gate calls it between batches, whenever it ends windows itself. */
	void (*drain)(void *context);
	void *context;
};

/* What the rule has come to on this machine. */
struct gate_choices {
	enum pacer pacer;
	const struct event *events; /* the rule's, at rates that the kernel allows */
	int runtimes_fd; /* the map that says what to copy for each process's runtime; not owned */
};

/* Leaves the rings mapped and the probes attached, but not armed. */
int gate_open(const struct gate_spec *spec, struct gate **out, struct gate_choices *choices,
	      struct error *error);
/* Starts the budget. */
void gate_start(struct gate *gate);
/* NULL is allowed. */
void gate_close(struct gate *gate);

/* The rings. */

struct gate_rings {
	VEC(struct channel *) channels; /* those that carry records */
	size_t size;			/* of one CPU's samples */
	size_t mapped_bytes;
};

/* Opens the events and rings of every online CPU, and starts the pacer. */
int gate_map(struct gate *gate, struct error *error);
void gate_unmap(struct gate *gate);
const struct gate_rings *gate_rings(const struct gate *gate);
/* NULL without --before. */
struct before_clocks *gate_before(const struct gate *gate);
/* When records of followed threads were lost in the kernel since the last call; from 0 if never. */
struct period gate_take_gap(struct gate *gate, uint64_t now);
/* Until gate_unmap(), tells the tracker's CHANNELS who comes into the target, under the name ID. */
int gate_announce_arrivals(struct gate *gate, uint32_t id, const struct channel *channels,
			   size_t count, struct error *error);

/* The probes. They come and go in the background, and open windows only while armed. */

void gate_attach(struct gate *gate);
bool gate_is_attached(struct gate *gate);
/* Whether the target's programs need another gate than the one that was opened before they ran. */
bool gate_is_outgrown(struct gate *gate);
void gate_arm(struct gate *gate);
/* Disarms them at once. */
void gate_detach(struct gate *gate);
/* A change in the target, which they may have to follow. */
void gate_track(struct gate *gate, const struct tracking *change);

/* Disarms the triggers too. */
void gate_end_windows(struct gate *gate);
/* Once it is disarmed: gives up the windows that the triggers opened. */
void gate_abandon_windows(struct gate *gate);
/* Gives the notices that only the end of a recording can. */
void gate_conclude(struct gate *gate);

/* A tick. It starts with gate_poll(), and the other steps go by what that has read. */

struct gate_news {
	bool steered; /* the enabler has changed since the last poll */
	bool paused;
	bool busy; /* windows are open, or something was counted since gate_totals() */
};

enum gate_spending {
	GATE_WITHIN_BUDGET,
	GATE_SHEDDING,	  /* windows go unsampled */
	GATE_MUST_DETACH, /* the probes alone cost too much */
};

/* Whether a poll would find it steered or busy. It makes no system call, and changes nothing. */
bool gate_has_news(const struct gate *gate);
struct gate_news gate_poll(struct gate *gate);
/* Ends and opens the windows that a change of the enabler's mode calls for. */
void gate_obey_mode(struct gate *gate);
enum gate_spending gate_review_budget(struct gate *gate, uint64_t now);
/* Ends overdue windows, and looks after thresholds, the pacer and a user's own programs. */
void gate_tend(struct gate *gate, uint64_t now);
/* Tells `ctl`, which waits for it, that the enabler is obeyed. */
void gate_acknowledge(struct gate *gate);

/* What it has counted. */

/* Since the gate was opened, but the histogram's maximum is since the last reading. */
struct gate_totals {
	uint64_t quiet_until; /* no window ended between the last reading and this */
	uint64_t open_windows;
	struct threshold_in_force threshold;
	struct counters counters;
	struct histogram histogram;
	struct traffic traffic;
	uint64_t hits[PG_MAX_TRIGGERS];
	uint64_t matches[PG_MAX_TRIGGERS];
};

void gate_totals(struct gate *gate, struct gate_totals *totals);
/* Adds the labels of the windows that have ended since the last call. */
void gate_take_labels(struct gate *gate, struct label_batch *batch);
/* Towards --max-windows. */
uint64_t gate_kept_windows(const struct gate *gate);
/* Rewrites the pinned `stats` map. */
void gate_publish(struct gate *gate, const struct counters *counters, uint64_t open_windows);
