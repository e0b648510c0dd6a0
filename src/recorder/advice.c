#include "recorder/advice.h"

const char *advice_for(const struct loss *loss)
{
	const struct thread_times *spent = &loss->spent;
	const bool was_awake = spent->running_ns + spent->runnable_ns > loss->elapsed_ns / 2;
	const bool starved = loss->in_queue && loss->is_runnable
				     ? spent->running_ns < loss->elapsed_ns / 2
				     : spent->runnable_ns > spent->running_ns &&
					       spent->runnable_ns > loss->elapsed_ns / 50;

	if (loss->in_queue && !was_awake && !loss->is_runnable)
		return "records were lost while the capture waited for a disk or for a file to be "
		       "read; write it to a faster or less busy disk";
	if (starved && !loss->has_real_time)
		return "records were lost while perfgate waited for a CPU; let it run in real time "
		       "(CAP_SYS_NICE, or 'ulimit -r 3'), or give it a cgroup or a CPU of its own";
	/* The capture's thread also waits by choice, between its turns. */
	if (starved && !loss->in_queue)
		return "records were lost while perfgate waited for a CPU, even in real time; give "
		       "it "
		       "a CPU of its own";
	if (!loss->in_queue && !was_awake && loss->missed_ticks)
		return "records were lost while perfgate was stopped, frozen or held up in the "
		       "kernel";
	return "records were lost because they came faster than perfgate could take them; a lower "
	       "-F, smaller --stacks or a --slower-than makes fewer";
}
