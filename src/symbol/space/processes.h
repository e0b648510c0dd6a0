/* Processes over time: one address space for each fork and exec, from scans and records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"
#include "model/tracking.h"
#include "symbol/space/space.h"

/* Zeroed but for its settings, it is empty. */
struct process_history {
	struct space_context context;
	struct map spaces; /* a pid to its latest */
	uint64_t recovered_at;
};

void processes_free(struct process_history *processes);
void processes_scan(struct process_history *processes, uint32_t pid);
void processes_track(struct process_history *processes, const struct tracking *record);
/* Returns true if it freed sites that a current version may have given. */
bool processes_forget_before(struct process_history *processes, uint64_t time, uint64_t now);

/* Never NULL: a process that is not known yet is scanned. */
struct address_space *processes_space(struct process_history *processes, uint32_t pid,
				      uint64_t time);
