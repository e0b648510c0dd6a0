/* perf_event_open(), with failures explained. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Where an event counts: one CPU, or one process, and perhaps only within a cgroup. */
struct perf_site {
	int cpu;       /* or -1 */
	pid_t pid;     /* -1: any; 0: the calling thread */
	int cgroup_fd; /* or -1 */
	int group_fd;  /* or -1 */
};

static inline struct perf_site perf_on_cpu(int cpu, int cgroup_fd)
{
	return (struct perf_site){cpu, -1, cgroup_fd, -1};
}

/* Returns the descriptor, or a negative errno. WHAT names the event in the message. */
int perf_open(struct perf_event_attr attr, struct perf_site site, const char *what,
	      struct error *error);
