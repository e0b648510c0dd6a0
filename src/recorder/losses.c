#include "recorder/losses.h"

#define NO_REAL_TIME                                                                               \
	"records were lost while perfgate waited for a CPU; let it run in real time "              \
	"(CAP_SYS_NICE, or 'ulimit -r 3'), or give it a cgroup or a CPU of its own"
#define TOO_MANY                                                                                   \
	"records were lost because they came faster than perfgate could take them; a lower -F, "   \
	"smaller --stacks or a --slower-than makes fewer"

/* How the thread that did not keep up spent the time in which something was lost. */
struct thread_use {
	bool was_awake;
	bool was_starved;
	bool ran_mostly;
};

static struct thread_use use_between(struct thread_times from, struct thread_times to,
				     uint64_t elapsed_ns)
{
	const uint64_t running_ns = to.running_ns - from.running_ns;
	const uint64_t runnable_ns = to.runnable_ns - from.runnable_ns;

	return (struct thread_use){
		.was_awake = running_ns + runnable_ns > elapsed_ns / 2,
		.was_starved = runnable_ns > running_ns && runnable_ns > elapsed_ns / 50,
		.ran_mostly = running_ns >= elapsed_ns / 2,
	};
}

/* A wait for a CPU is counted only when it ends, so it matters whether the thread IS_RUNNABLE. */
static const char *explain_full_queue(struct thread_use use, bool is_runnable, bool has_real_time)
{
	const bool starved = is_runnable ? !use.ran_mostly : use.was_starved;

	if (!use.was_awake && !is_runnable)
		return "records were lost while the capture waited for a disk or for a file to be "
		       "read; write it to a faster or less busy disk";
	/* In real time, the capture's thread waits by choice, between its turns. */
	return starved && !has_real_time ? NO_REAL_TIME : TOO_MANY;
}

static const char *explain_full_ring(struct thread_use use, bool missed_ticks, bool has_real_time)
{
	if (use.was_starved && !has_real_time)
		return NO_REAL_TIME;
	if (use.was_starved)
		return "records were lost while perfgate waited for a CPU, even in real time; give "
		       "it a CPU of its own";
	if (!use.was_awake && missed_ticks)
		return "records were lost while perfgate was stopped, frozen or held up in the "
		       "kernel";
	return TOO_MANY;
}

const char *losses_explain(struct loss_watch *watch, const struct counters *counters,
			   struct loop_health loop, pid_t capturing_thread, uint64_t now)
{
	const struct loss_watch before = *watch;
	const uint64_t elapsed_ns = now - before.time;

	*watch = (struct loss_watch){
		.time = now,
		.lost = counters->value[COUNTER_SAMPLES_LOST] +
			counters->value[COUNTER_WAITS_LOST] + counters->value[COUNTER_WINDOWS_LOST],
		.missed_ticks = loop.missed_ticks,
		.draining = thread_times_of(loop.thread),
		.capturing = thread_times_of(capturing_thread),
	};
	if (watch->lost == before.lost)
		return NULL;
	if (before.saw_full_queue)
		return explain_full_queue(
			use_between(before.capturing, watch->capturing, elapsed_ns),
			process_status_of(capturing_thread).is_runnable, loop.has_real_time);
	if (before.saw_full_ring)
		return explain_full_ring(use_between(before.draining, watch->draining, elapsed_ns),
					 watch->missed_ticks != before.missed_ticks,
					 loop.has_real_time);
	/* A full table or a CPU that has just come online is no reason for any advice. */
	return NULL;
}
