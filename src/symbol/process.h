/* Processes over time: one address space for each fork and exec, from scans and records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/map.h"
#include "model/tracking.h"
#include "symbol/space.h"

/* Zeroed but for its settings, it is empty. */
struct processes {
	struct space_context context;
	struct map spaces; /* a pid to its latest */
	uint64_t recovered_at;
};

void processes_free(struct processes *processes);
void processes_scan(struct processes *processes, uint32_t pid);
void processes_track(struct processes *processes, const struct tracking *record);
/* Returns true if it freed sites that a current version may have given. */
bool processes_forget_before(struct processes *processes, uint64_t time, uint64_t now);

/* Never NULL: a process that is not known yet is scanned. */
struct space *processes_space(struct processes *processes, uint32_t pid, uint64_t time);
