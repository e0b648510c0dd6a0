/* The cgroups that a pattern matches, and those below them, as the file system shows them now. */
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "rule/cgroup_name.h"

struct cgroup_set {
	char *root; /* the hierarchy's folder, where the pattern starts */
	uint64_t root_id;
	struct automaton automaton;
};

/* FOLDER is a full path with a pattern in it. On failure, too, the caller closes the set. */
int cgroup_set_open(const char *folder, struct cgroup_set *set, struct error *error);
void cgroup_set_close(struct cgroup_set *set);

/* Adds the folders that match, but not those below them. */
void cgroup_set_list(const struct cgroup_set *set, struct string_list *folders);
/* Puts each one's id in the map. BPF must already be adding new ones, and deleting old ones. */
int cgroup_set_fill(const struct cgroup_set *set, int map_fd, struct error *error);
/* The CPU time that they have used since the call that left its readings in EARLIER. */
uint64_t cgroup_set_time_since(const struct cgroup_set *set, struct map *earlier);
