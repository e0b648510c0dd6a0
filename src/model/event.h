/* A perf event, as a rule asks for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event {
	char name[64]; /* perf's canonical name, without a rate */
	uint32_t type; /* as in perf_event_attr */
	uint64_t config;
	bool is_time; /* cpu-clock or task-clock: its unit is the nanosecond */
	/* A sampled event has one of the two. A clock always has a period. */
	uint64_t period;
	uint64_t frequency;
};
