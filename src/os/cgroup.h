/* Cgroups in the v2 hierarchy of a pure or a hybrid machine: where one is, and what it holds. */
#pragma once

#include "base/error.h"
#include "os/process.h"

/*
 * NAME is a full path, or is relative to the hierarchy's root, with or without a leading slash.
 * The folder, which the caller frees, need not exist.
 */
int cgroup_folder(const char *name, char **folder, struct error *error);
/* Adds the processes in and below it to LIST, and leaves perfgate itself out. */
void pids_in_cgroup(char *path, struct pid_list *list);
/* The one that THREAD is in, as /proc spells it, for the caller to free; NULL if it has gone. */
char *cgroup_of_thread(pid_t thread);
/* In nanoseconds; 0 if it cannot be read. */
uint64_t cgroup_cpu_time(const char *folder);
