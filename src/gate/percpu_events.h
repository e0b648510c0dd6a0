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
};

struct percpu_events {
	VEC(struct cpu_events) cpus;
	size_t ring_size; /* of a ring of stacks; the others follow from it */
	size_t mapped_bytes;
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

/* For each online CPU, with its event set stopped. */
int percpu_events_open(struct percpu_events *all, const struct percpu_spec *spec,
		       struct error *error);
void percpu_events_close(struct percpu_events *all, const struct gate_object *object);
