/*
 * A window's --count values. The counters belong to the CPU, so they are read on it as the thread
 * comes and goes. Nothing reads them just at a deadline: a count is then exact only if it stood
 * still from the last reading before to the first one after.
 */
#pragma once

#include "table.bpf.h"

/* Counter N of CPU C is at N * cpu_count + C. */
DEFINE_MAP(pg_counters, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);

/*
 * PG_COUNT_UNKNOWN, which is above any count, if this CPU has no such counter or has lost it.
 * Through the older helper, because Debian's 6.12 refuses bpf_perf_event_read_value().
 */
static __always_inline __u64 read_counter(__u32 index)
{
	const __s64 value = (__s64)bpf_perf_event_read(
		&pg_counters, index * config.cpu_count + bpf_get_smp_processor_id());

	return value < 0 ? PG_COUNT_UNKNOWN : (__u64)value;
}

/* The thread has been on this CPU since `since`. */
static __always_inline void start_counting(struct pg_thread *thread, const struct pg_window *window)
{
	if (!config.count_count)
		return;
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
		if (config.count_sources[i] == PG_FROM_COUNTER)
			thread->count_bases[i] = read_counter(i);
	thread->counted_until = window->since;
	barrier();
	thread->counting = 1;
}

/* Brings the counts up to END. Another CPU than the thread's cannot read its counters. */
static __noinline int advance_counts(struct pg_thread *thread, struct pg_window *window, __u64 end,
				     bool on_its_cpu)
{
	const __u64 from = later(thread->counted_until, window->start_ns);

	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++) {
		if (window->counts[i] == PG_COUNT_UNKNOWN)
			continue;
		if (config.count_sources[i] == PG_FROM_CLOCK)
			window->counts[i] += later(earlier(end, window->deadline), from) - from;
		if (config.count_sources[i] != PG_FROM_COUNTER)
			continue;

		const __u64 base = thread->count_bases[i];
		const __u64 value = on_its_cpu ? later(read_counter(i), base) : base;

		if (!on_its_cpu || value == PG_COUNT_UNKNOWN ||
		    (end > window->deadline && value != base))
			window->counts[i] = PG_COUNT_UNKNOWN;
		else
			window->counts[i] += value - base;
		thread->count_bases[i] = value;
	}
	thread->counted_until = end;
	return 0;
}

/* Returns whether it was counting. */
static __always_inline bool stop_counting(struct pg_thread *thread, struct pg_window *window)
{
	if (!config.count_count || !thread->counting)
		return false;
	thread->counting = 0;
	barrier();
	advance_counts(thread, window, bpf_ktime_get_ns(), true);
	return true;
}

/* Takes a reading, on the thread's CPU and with preemption off. */
static __always_inline void update_counts(struct pg_thread *thread, struct pg_window *window)
{
	if (stop_counting(thread, window))
		thread->counting = thread->counted_until < window->deadline;
}

/* The kernel counts a switch only after its tracepoint, when the thread's counting has stopped. */
static __always_inline void count_switch(struct pg_window *window, __u64 now)
{
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
		if (config.count_sources[i] == PG_FROM_SWITCHES && now < window->deadline &&
		    window->counts[i] != PG_COUNT_UNKNOWN)
			window->counts[i]++;
}

/* The thread has run while nothing read its CPU's counters. */
static __always_inline void forget_counts(struct pg_window *window)
{
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
		if (config.count_sources[i] != PG_FROM_SWITCHES)
			window->counts[i] = PG_COUNT_UNKNOWN;
}

/* The sweep is ending the window at TIME. Returns the end that goes with its counts. */
static __always_inline __u64 settle_counts(struct pg_thread *thread, struct pg_window *window,
					   __u64 time)
{
	if (!config.count_count)
		return time;
	if (thread->counting && thread->counted_until < time)
		advance_counts(thread, window, time, false);
	thread->counting = 0;
	return later(time, thread->counted_until);
}
