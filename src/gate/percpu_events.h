/* All of a rule's perf events and rings on each CPU, bound to its BPF object. */
#pragma once

#include "gate/object.h"
#include "perf/channel.h"
#include "perf/set.h"

/* Where the BPF programs write. */
enum rule_output {
	OUTPUT_STACKS,
	OUTPUT_NOTES,
	OUTPUT_IRQ_WORK, /* only to raise one on this CPU */
	OUTPUT_WAKEUP,	 /* only to wake the pacer */
	OUTPUT_COUNT,
};

struct cpu_events {
	int cpu;
	struct channel channels[OUTPUT_COUNT];
	struct event_set set;
	struct links filters;
	bool samples_hardware;
	int counter_fds[PG_MAX_COUNTS]; /* of the hardware events; otherwise -1 */
	uint32_t unsampled, uncounted;	/* a bit for each event that this CPU lacks */
};

struct percpu_events {
	VEC(struct cpu_events) cpus;
	size_t ring_size; /* of a ring of stacks; the others follow from it */
	size_t mapped_bytes;
	struct notifier *notifier;
	const struct event *counted;
	uint64_t reviewed_at;
	/* These outlast a close. */
	struct run_times pmu_times;
	bool was_multiplexed;
};

struct percpu_spec {
	const struct gate_object *object;
	struct notifier *notifier;
	size_t ring_size; /* at most */
	uint32_t stack_bytes;
	struct event_set_spec sampled;
	int reserve; /* the one of those that the timer stands in for, or -1 */
	const struct event *counted;
	size_t counted_count;
};

/* For each online CPU, with its event set stopped. On failure, too, the caller closes it. */
int percpu_events_open(struct percpu_events *all, const struct percpu_spec *spec,
		       struct error *error);
void percpu_events_close(struct percpu_events *all, const struct gate_object *object);
/* Gives a caution if other users of the PMU have taken its counters. */
void percpu_events_tend(struct percpu_events *all, uint64_t now);
/* The same, at the end of a recording, and says how much was missed. */
void percpu_events_conclude(struct percpu_events *all);
