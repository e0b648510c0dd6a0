/* Why records were lost, from what the threads did meanwhile, and what the user can do about it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "os/process.h"

/* The time in which something was lost, and how the thread that did not keep up spent it. */
struct loss {
	bool in_queue; /* the capture's thread; else the rings were full, and the draining one */
	uint64_t elapsed_ns;
	struct thread_times spent;
	bool is_runnable;  /* now; a wait for a CPU is counted only when it ends */
	bool missed_ticks; /* the loop did */
	bool has_real_time;
};

const char *advice_for(const struct loss *loss);
