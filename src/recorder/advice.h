/* Why records were lost, from what the threads did meanwhile, and what the user can do about it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Of one thread, since it started. */
struct thread_times {
	uint64_t running_ns;
	uint64_t runnable_ns;
};

/* Zeros if the kernel does not keep them. */
struct thread_times thread_times_of(pid_t thread);

/* The time in which something was lost, and how the thread that did not keep up spent it. */
struct loss {
	bool in_queue; /* the capture's thread; else the rings were full, and the draining one */
	uint64_t elapsed_ns;
	struct thread_times spent;
	bool is_runnable;  /* now; a wait for a CPU is counted only when it ends */
	bool missed_ticks; /* the loop did */
	bool has_real_time;
};

bool thread_is_runnable(pid_t thread);
const char *advice_for(const struct loss *loss);
