#include "recorder/advice.h"

#include <string.h>

#include "base/memory.h"

static bool read_entry(pid_t thread, const char *name, char *text, int size)
{
	auto_free char *path = xasprintf("/proc/self/task/%d/%s", thread, name);
	auto_fclose FILE *file = fopen(path, "re");

	return file && fgets(text, size, file);
}

struct thread_times thread_times_of(pid_t thread)
{
	struct thread_times times = {0};
	char text[128], *rest;

	if (read_entry(thread, "schedstat", text, sizeof(text))) {
		times.running_ns = strtoull(text, &rest, 10);
		times.runnable_ns = strtoull(rest, NULL, 10);
	}
	return times;
}

bool thread_is_runnable(pid_t thread)
{
	char text[128];

	return read_entry(thread, "stat", text, sizeof(text)) && strstr(text, ") R ");
}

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
