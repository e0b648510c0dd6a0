/* Whom a rule watches: process trees, cgroups, or everyone. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "os/process.h"
#include "rule/rule.h"
#include "target/cgroup_set.h"

struct target {
	enum target_kind kind;
	struct pid_list roots;
	char *cgroup_path;
	int cgroup_fd;		   /* -1 unless it is one cgroup */
	struct cgroup_set matches; /* if that path is a pattern */
	int members_fd; /* the BPF map of a tree's processes, once filled, or -1; not owned */
	char *description;
};

/* -ENOENT: the process or the cgroup is not there. On failure, too, the caller closes it. */
int target_open(const struct rule *rule, pid_t command_pid, const char *command_path,
		struct target *target, struct error *error);
void target_close(struct target *target);

static inline bool target_is_pattern(const struct target *target)
{
	return target->matches.root;
}

/* Fills the map with the trees' processes. BPF must already be adding their new children. */
int target_fill(struct target *target, int members_fd, struct error *error);

/* The processes now, the roots first. */
void target_list(const struct target *target, struct pid_list *list);

/* Whether a process that the target's tracking events have reported belongs to it. */
bool target_has(const struct target *target, pid_t pid);
bool target_is_root(const struct target *target, pid_t pid);
bool target_is_gone(const struct target *target);
