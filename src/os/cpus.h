/* Which CPUs exist and are online, when that changes, and how busy they are. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vec.h"

struct cpu_list {
	VEC(int) cpus; /* ascending */
};

/* Reads a sysfs list such as "0-3,8". */
int cpu_list_read(const char *path, struct cpu_list *list, struct error *error);
bool cpu_list_has(const struct cpu_list *list, int cpu);
void cpu_list_free(struct cpu_list *list);

int cpus_online(struct cpu_list *list, struct error *error);
/* How many the calling thread may run on. */
int cpus_allowed(void);
bool some_cpus_are_tickless(void);
/* The nanoseconds for which all CPUs together have been busy; 0 if that cannot be read. */
uint64_t cpus_busy_time(void);
/* On the whole machine, the caller too. */
long runnable_threads(void);

/* A CPU that goes offline loses its events for good, even if it is back a moment later. */
struct hotplug {
	int list_fd;
	int uevent_fd; /* or -1, where the kernel's announcements are out of reach */
	unsigned long list_hash;
	int64_t slept_ns;
	uint64_t failed_suspends;
};

void hotplug_open(struct hotplug *hotplug);
/* Whether a CPU may have come or gone since the last call. */
bool hotplug_happened(struct hotplug *hotplug);
void hotplug_close(const struct hotplug *hotplug);
