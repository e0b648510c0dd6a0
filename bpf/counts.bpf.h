/*
 * A window's --count values. The counters belong to the CPU, so they are read on it as the thread
 * comes and goes. Nothing reads them just at a deadline: a count is then exact only if it stood
 * still from the last reading before to the first one after.
 */
#pragma once

#include "threads.bpf.h"

/* Through the older helper, because Debian's 6.12 refuses bpf_perf_event_read_value(). */
static __always_inline __u64 read_counter(__u32 index)
{
	const __s64 value = (__s64)bpf_perf_event_read(
		&pg_counters, index * config.cpu_count + bpf_get_smp_processor_id());

	return value < 0 ? 0 : value;
}

/* The thread has been on this CPU since `since`. */
static __always_inline void start_counting(struct pg_thread *thread)
{
	if (!config.count_count)
		return;
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
		if (config.count_sources[i] == PG_FROM_COUNTER)
			thread->count_bases[i] = read_counter(i);
	thread->counted_until = thread->since;
	barrier();
	thread->counting = 1;
}

/* Brings the counts up to END. Another CPU than the thread's cannot read its counters. */
static __noinline int advance_counts(struct pg_thread *thread, __u64 end, bool on_its_cpu)
{
	const __u64 from = later(thread->counted_until, thread->window.start_ns);

	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++) {
		if (thread->counts[i] == PG_COUNT_UNKNOWN)
			continue;
		if (config.count_sources[i] == PG_FROM_CLOCK)
			thread->counts[i] += later(earlier(end, thread->deadline), from) - from;
		if (config.count_sources[i] != PG_FROM_COUNTER)
			continue;

		const __u64 base = thread->count_bases[i];
		const __u64 value = on_its_cpu ? later(read_counter(i), base) : base;

		if (!on_its_cpu || (end > thread->deadline && value != base))
			thread->counts[i] = PG_COUNT_UNKNOWN;
		else
			thread->counts[i] += value - base;
		thread->count_bases[i] = value;
	}
	thread->counted_until = end;
	return 0;
}

/* Returns whether it was counting. */
static __always_inline bool stop_counting(struct pg_thread *thread)
{
	if (!config.count_count || !thread->counting)
		return false;
	thread->counting = 0;
	barrier();
	advance_counts(thread, bpf_ktime_get_ns(), true);
	return true;
}

/* Takes a reading, on the thread's CPU and with preemption off. */
static __always_inline void update_counts(struct pg_thread *thread)
{
	if (stop_counting(thread))
		thread->counting = thread->counted_until < thread->deadline;
}

/* The kernel counts a switch only after its tracepoint, when the thread's counting has stopped. */
static __always_inline void count_switch(struct pg_thread *thread, __u64 now)
{
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
		if (config.count_sources[i] == PG_FROM_SWITCHES && now < thread->deadline &&
		    thread->counts[i] != PG_COUNT_UNKNOWN)
			thread->counts[i]++;
}

/* The thread has run while nothing read its CPU's counters. */
static __always_inline void forget_counts(struct pg_thread *thread)
{
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
		if (config.count_sources[i] != PG_FROM_SWITCHES)
			thread->counts[i] = PG_COUNT_UNKNOWN;
}

/* The sweep is ending the window at TIME. Returns the end that goes with its counts. */
static __always_inline __u64 settle_counts(struct pg_thread *thread, __u64 time)
{
	if (!config.count_count)
		return time;
	if (thread->counting && thread->counted_until < time)
		advance_counts(thread, time, false);
	thread->counting = 0;
	return later(time, thread->counted_until);
}
