/* One rule's presence in the kernel: its programs, probes, events and pins. */
#pragma once

#include "model/histogram.h"
#include "gate/budget.h"
#include "attach/attacher.h"
#include "gate/pacer.h"
#include "gate/pins.h"

struct gate_options {
	const struct rule *rule;
	struct notifier *notifier;
	pid_t command_pid;
	const char *command_path;
	bool lean;
};

struct gate {
	struct settings settings;
	struct target target;
	struct pins *pins; /* or NULL */
	struct object object;
	struct lanes_spec lanes_spec;
	struct lanes lanes;
	struct pacer_thread *pacer; /* NULL while there are no lanes */
	struct attacher *attacher;
	struct user_object *user;	/* or NULL */
	struct user_commands *commands; /* of that object */
	bool probes_user_code;
};

/* Since the gate was opened, but the histogram's maximum is since the last reading. */
struct gate_totals {
	uint64_t open_windows;
	struct counters counters;
	struct histogram histogram;
	uint64_t hits[PG_MAX_TRIGGERS];
	uint64_t matches[PG_MAX_TRIGGERS];
};

/* Leaves the zeroed GATE in place, but unarmed. On failure, too, the caller closes it. */
int gate_open(struct gate *gate, const struct gate_options *options, struct error *error);
void gate_close(struct gate *gate);

/* Whether triggers open and close windows. */
void gate_arm(const struct gate *gate, bool armed);
/* Call it at every tick. */
void gate_tend(const struct gate *gate);

/* The events and rings of every online CPU. gate_open() maps them first. */
int gate_map(struct gate *gate, struct error *error);
void gate_unmap(struct gate *gate);

/* The sum over all CPUs. Far cheaper than the totals. */
struct pg_counts gate_counts(const struct gate *gate);
struct spending gate_spending(const struct gate *gate, const struct pg_counts *counts);
void gate_totals(const struct gate *gate, struct gate_totals *totals);

/* Rewrites the pinned `stats` map. */
void gate_publish(const struct gate *gate, const struct counters *counters, uint64_t open_windows);
