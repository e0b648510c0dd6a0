/* The names that BPF has lately given for the ids of cgroups. */
#pragma once

#include "base/map.h"

/* A zeroed one is empty. */
struct cgroup_names {
	struct map by_id;
};

void cgroup_names_add(struct cgroup_names *names, uint64_t id, const char *path, uint64_t time);
/* NULL if it is unknown. It is valid until the next change. */
const char *cgroup_names_find(const struct cgroup_names *names, uint64_t id);
/* Forgets those that BPF will give again before any window after NOW needs them. */
void cgroup_names_tidy(struct cgroup_names *names, uint64_t now);
void cgroup_names_free(struct cgroup_names *names);
