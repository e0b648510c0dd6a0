/*
 * Notices that a new program runs in the cgroup of a rule that is down, as when a script has got as
 * far as starting its service. Nothing tells of that without BPF, so it polls while one could come.
 */
#pragma once

#include "base/map.h"
#include "rule/rule.h"

/* A zeroed one has seen nothing. */
struct program_watch {
	uint64_t next_look; /* PG_NEVER while a path's watch would see any change */
	bool lacks_cgroup;  /* at the last look */
	uint64_t pause_ns;
	struct map seen;
};

/* Returns whether it found one. */
bool program_watch_look(struct program_watch *watch, const struct rule *rule);
void program_watch_clear(struct program_watch *watch);
