/* A lane is all of a rule's perf events on one CPU, bound to its BPF object. */
#pragma once

#include "gate/object.h"
#include "perf/channel.h"
#include "perf/set.h"

enum lane_channel {
	LANE_STACKS,
	LANE_NOTES,
	LANE_DRAINED, /* the count of those above, which carry records */
	LANE_KICK = LANE_DRAINED,
	LANE_BELL,
	LANE_CHANNELS,
};

struct lane {
	int cpu;
	struct channel channels[LANE_CHANNELS];
	struct event_set set;
	struct links filters;
};

struct lanes {
	VEC(struct lane) all;
	size_t ring_size; /* of a ring of stacks; the others follow from it */
	size_t mapped_bytes;
};

struct lanes_spec {
	const struct object *object;
	const struct settings *settings;
	struct notifier *notifier;
	bool lean;
	bool prompt_tracking;
};

/* One for each online CPU, with its event set stopped. */
int lanes_open(struct lanes *lanes, const struct lanes_spec *spec, struct error *error);
void lanes_close(struct lanes *lanes, const struct object *object);

/* A map of perf events may hold several of each CPU, cpu_count apart. MAP may be NULL. */
int event_array_store(const struct bpf_map *map, uint32_t index, int fd, struct error *error);
void event_array_remove(const struct bpf_map *map, const struct object *object, int cpu);
