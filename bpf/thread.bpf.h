/*
 * A thread works for one window at a time, or for none. Meanwhile its place in the scheduler
 * divides that window's time, and its CPU's counters add to that window's counts.
 */
#pragma once

#include "counts.bpf.h"
#include "quota.bpf.h"
#include "scheduler_times.bpf.h"
#include "window.bpf.h"

/* A trigger inside the scheduler fires this soon after the switch that takes its thread away. */
#define SWITCH_NS 50000
/* A window is marked if a wait without a record is one part in so many of it. */
#define NOTABLE_PART 10

/* The open window that the thread of ENTRY works for, or NULL. */
static __always_inline struct pg_window *window_of(struct pg_entry *entry)
{
	const __u32 key = entry ? entry->thread.works_for : NO_WINDOW;

	if (key == NO_WINDOW)
		return NULL;
	if (key != entry->window.key)
		entry = entry_find(key);
	return entry && is_open(&entry->window) ? &entry->window : NULL;
}

/*
 * The thread was off the CPU from `since` until END. Returns whether that is a wait to report,
 * which WAIT then describes. Without a wake-up it never slept, unless it is STILL_ASLEEP.
 */
static __noinline bool account_waiting(struct pg_thread *thread, struct pg_window *window,
				       __u64 end, bool still_asleep, struct pg_wait *wait)
{
	const __u64 start = window->since;
	__u64 woken = thread->woken_at;

	end = earlier(end, window->deadline);
	if (end <= start)
		return false;
	if (end <= window->sample_from) {
		window->times.unsampled += end - start;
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
	window->times.blocked += wait->blocked_ns;
	window->times.runnable += wait->runnable_ns;
	return true;
}

/*
 * TASK comes back to a CPU at ARRIVAL. If it slept and the kernel did not report its wake-up, that
 * was as long before as it has waited for a CPU. Returns whether it was so.
 */
static __always_inline bool infer_wake(struct pg_thread *thread, const struct pg_window *window,
				       struct task_struct *task, __u64 arrival)
{
	if (thread->place != PG_ASLEEP || thread->woken_at || !has_scheduler_times())
		return false;
	thread->woken_at = queued_at(task, arrival) - (run_delay(task) - thread->run_delay);
	return thread->woken_at >= window->since + config.brief_wait_ns;
}

/*
 * The current thread came back by a switch that the kernel did not report. The scheduler knows how
 * long it waited, but the stack of that wait is gone, and nothing has asked for samples since.
 */
__noinline int pg_account_missed_switch(struct pg_thread *thread, struct pg_window *window,
					__u64 end)
{
	if (!thread || !window)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	const __u64 start = window->since;
	const __u64 returned = later(last_arrival(task, PG_NEVER), start);
	__u64 arrival = earlier(returned, end);

	if (arrival <= window->sample_from)
		arrival = start;
	infer_wake(thread, window, task, returned);

	const __u64 woken = earlier(later(thread->woken_at, start), arrival);

	window->times.blocked += woken - start;
	window->times.runnable += arrival - woken;
	window->times.unsampled += end - arrival;
	if (arrival - start >= later(config.period_ns, (end - window->start_ns) / NOTABLE_PART))
		window->lost_samples = 1;
	window->since = end;
	thread->place = PG_ON_CPU;
	thread->woken_at = 0;
	forget_counts(window);
	count_unreported();
	return 0;
}

/* The thread is running. Returns whether that is news. */
static __always_inline bool account_missed_switch(struct pg_thread *thread,
						  struct pg_window *window, __u64 now)
{
	const __u64 end = earlier(now, window->deadline);

	if (thread->place == PG_ON_CPU || end < window->since + SWITCH_NS)
		return false;
	pg_account_missed_switch(thread, window, end);
	return true;
}

static __always_inline void thread_switch_out(struct pg_thread *thread, struct pg_window *window,
					      struct task_struct *task, bool asleep, __u64 now)
{
	stop_counting(thread, window);
	count_switch(window, now);
	account_missed_switch(thread, window, now);
	account_running(window, now);
	throttling_begin(&thread->throttling, task, now);
	window->since = now;
	thread->place = asleep ? PG_ASLEEP : PG_PREEMPTED;
	thread->run_delay = run_delay(task);
	if (window->scope == PG_SCOPE_THREAD && now < window->deadline)
		following_expect(&window->ticket, window->sample_from, now);
	/* The sweep may have ended it meanwhile. */
	if (!is_open(window))
		following_release(&window->ticket);
}

static __always_inline void thread_wake(struct pg_thread *thread, __u64 now)
{
	thread->woken_at = now;
	if (thread->place == PG_ASLEEP)
		throttling_restart(&thread->throttling, now);
}

/* Its wait has been accounted. */
static __always_inline void thread_switch_in(struct pg_cpu *cpu, struct pg_entry *entry,
					     struct pg_window *window, __u64 now)
{
	following_release(&window->ticket);
	window->since = now;
	window->last_cpu = bpf_get_smp_processor_id();
	entry->thread.place = PG_ON_CPU;
	entry->thread.woken_at = 0;
	entry->thread.wake_noted = 0;
	if (now < window->deadline) {
		start_counting(&entry->thread, window);
		want_samples(cpu, entry->window.key, window);
	}
}

/* Opens WINDOW, as window_open() does, with the current thread working for it. ENTRY is its own. */
static __always_inline bool thread_open_window(void *ctx, struct pg_cpu *cpu,
					       struct pg_entry *entry, struct pg_window *window,
					       __u64 now)
{
	struct pg_thread *thread = &entry->thread;

	thread->works_for = window->key;
	thread->place = PG_ON_CPU;
	thread->woken_at = 0;
	thread->wake_noted = 0;
	if (!window_open(ctx, cpu, window, now)) {
		thread->works_for = NO_WINDOW;
		return false;
	}
	start_counting(thread, window);
	want_samples(cpu, entry->window.key, window);
	return true;
}

/* The current thread stops working for WINDOW, and claims it. Returns false if it was not open. */
static __always_inline bool thread_leave_window(struct pg_thread *thread, struct pg_window *window)
{
	stop_counting(thread, window);
	if (!claim(window, PG_OPENED))
		return false;
	thread->works_for = NO_WINDOW;
	return true;
}

/* The current thread ends the window that it works for, if that is still open. */
static __always_inline void thread_end_window(void *ctx, struct pg_cpu *cpu,
					      struct pg_thread *thread, struct pg_window *window,
					      __u64 now, enum pg_end end)
{
	if (!thread_leave_window(thread, window))
		return;
	account_missed_switch(thread, window, now);
	window_end(ctx, window, now, end);
	want_no_samples(cpu, now);
}
