/* Why records were lost, from what the threads did meanwhile, and what the user can do about it. */
#pragma once

#include "model/counters.h"
#include "os/process.h"
#include "recorder/loop.h"

/* As of the last look. A zeroed one will do for the first. */
struct loss_watch {
	/* Since then; the caller's to set. */
	bool saw_full_ring;
	bool saw_full_queue;

	uint64_t time;
	uint64_t lost;
	uint64_t missed_ticks;
	struct thread_times draining;
	struct thread_times capturing;
};

/* Returns advice if COUNTERS show losses since the last call, else NULL. */
const char *losses_explain(struct loss_watch *watch, const struct counters *counters,
			   struct loop_health loop, pid_t capturing_thread, uint64_t now);
