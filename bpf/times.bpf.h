/* Dividing a window's wall time. */
#pragma once

#include "counts.bpf.h"
#include "quota.bpf.h"

/* A trigger inside the scheduler fires this soon after the switch that takes its thread away. */
#define SWITCH_NS 50000

/* The thread ran from `since` until END. */
static __noinline int account_running(const struct pg_thread *thread, struct pg_times *times,
				      __u64 end)
{
	__u64 from = later(thread->since, thread->sample_from);

	end = earlier(end, thread->deadline);
	if (end <= thread->since)
		return 0;
	if (config.pacer == PG_PACER_IOCTL) {
		const struct pg_cpu *cpu = LOOKUP(pg_cpus, thread->last_cpu);
		const __u64 clock_since = cpu ? cpu->clock_since : 0;

		from = clock_since ? later(from, clock_since) : PG_NEVER;
	}
	from = earlier(from, end);
	times->unsampled += from - thread->since;
	times->running += end - from;
	return 0;
}

/*
 * The thread was off the CPU from `since` until END. Returns whether that is a wait to report,
 * which WAIT then describes. Without a wake-up it never slept, unless it is STILL_ASLEEP.
 */
static __noinline bool account_waiting(struct pg_thread *thread, struct pg_times *times, __u64 end,
				       bool still_asleep, struct pg_wait *wait)
{
	const __u64 start = thread->since;
	__u64 woken = thread->woken_at;

	end = earlier(end, thread->deadline);
	if (end <= start)
		return false;
	if (end <= thread->sample_from) {
		times->unsampled += end - start;
		return false;
	}
	if (woken < start)
		woken = still_asleep ? end : start;
	woken = earlier(woken, end);
	wait->start = start;
	wait->blocked_ns = woken - start;
	wait->runnable_ns = end - woken;
	wait->count = 1;
	account_throttling(&thread->throttling, wait, end);
	times->blocked += wait->blocked_ns;
	times->runnable += wait->runnable_ns;
	return true;
}

/*
 * The thread is running. Now and then the kernel does not report the switch that brought it back,
 * and nothing then tells its wait from its work.
 */
static __always_inline void account_missed_switch(struct pg_thread *thread, __u64 now)
{
	const __u64 end = earlier(now, thread->deadline);

	if (thread->place == PG_ON_CPU || end < thread->since + SWITCH_NS)
		return;
	thread->times.unsampled += end - thread->since;
	thread->since = end;
	thread->place = PG_ON_CPU;
	forget_counts(thread);
}
