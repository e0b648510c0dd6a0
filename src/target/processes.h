/* Which processes exist, as /proc and the cgroup files tell. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct process_status {
	pid_t pid;
	pid_t parent;
	long threads; /* 0 once it has been reaped */
	bool alive;
	bool unreadable; /* for a reason of ours, such as a lack of descriptors */
	char name[64];
};

struct pid_list {
	VEC(pid_t) pids;
};

/* ID may be any of its threads. */
struct process_status process_status_of(pid_t id);
/* In doubt, it is. */
bool process_is_alive(pid_t pid);

/* Each adds to LIST, and leaves perfgate itself out. */
void pids_of_everyone(struct pid_list *list);
void pids_in_cgroup(char *path, struct pid_list *list);
/* The roots, and then their descendants. */
void pids_in_trees(const struct pid_list *roots, struct pid_list *list);
void pid_list_free(struct pid_list *list);

/* Fails when /proc does not show this process's own pid namespace. */
int pid_namespace_check(bool *is_nested, struct error *error);
