/* Who ends a wait: a thread of the target, one outside it, or an interrupt. */
#pragma once

#include "waits.bpf.h"

DEFINE_MAP(pg_wakes, PERCPU_ARRAY, __u32, struct pg_wake, 1, 0);

/* The current task, or an interrupt on it, is waking `task`. */
struct waking {
	struct task_struct *task;
	__u64 now;
	struct pg_window *window;     /* its own, if that wants to know the waker */
	struct pg_followed *followed; /* its entry, if following does */
};

static __always_inline bool wants_waker(struct pg_thread *thread, const struct pg_window *window,
					__u64 now)
{
	if (thread->place != PG_ASLEEP || now <= window->sample_from || now > window->deadline ||
	    !deserves_stack(window, now - window->since, now))
		return false;
	thread->wake_noted = 1;
	return true;
}

/* Notes the wake-up in FOLLOWED, which may be NULL, and decides how much of the wait is sent. */
static __always_inline int note_waking(void *ctx, struct waking *waking,
				       struct pg_followed *followed)
{
	struct task_struct *task = waking->task;
	const __u64 now = waking->now;

	if (!followed)
		return 0;
	if (!is_noted_as_waiting(followed, task)) {
		/* It has not got as far as sleeping. */
		if (BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
			return 0;
		adopt_sleeper(followed, task, now);
	}

	followed->woken_at = now;
	if (is_following() && followed->asleep) {
		const __u64 slept = now - followed->left_at;

		followed->may_be_throttled = throttling_wake(&followed->throttling, task, now);
		followed->site = site_of(place_in_code(task), slept);
		followed->report = waking->window
					   ? PG_REPORT_STACK
					   : pg_choose_report(followed, followed->site, slept, now);
	}
	if (followed->report == PG_REPORT_NOTHING && !config.threadless)
		return 0;

	struct task_struct *current = bpf_get_current_task_btf();
	struct pg_followed *waker = followed_of(current, false);
	const bool by_interrupt = is_in_interrupt(ctx, current);

	followed_wake(followed, waker, task, by_interrupt, now);
	if (followed->report == PG_REPORT_NOTHING)
		return 0;
	note_ending(&followed->ending, task, false);
	waker = by_interrupt ? NULL : waker;
	barrier_var(waker);
	if (waker && owes_waits(waker) && waker->stamp == 2 * switches_of(current) + 1)
		send_unsent(ctx, waker, now);
	if (followed->report == PG_REPORT_STACK)
		waking->followed = followed;
	return 0;
}

/* A thread that held a lock for less than a period may have had no tick. This takes no interrupt.
 */
static __noinline int sample_waker(void *ctx, struct pg_cpu *cpu)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_WAKE);

	if (!scratch || !config.may_wake || bpf_get_current_task_btf()->flags & PF_EXITING)
		return 0;
	scratch->moment.kind = PG_RECORD_SAMPLE;
	scratch->moment.in_own_interrupt = 1;
	scratch->moment.followed = 1;
	scratch->moment.sample.event = config.timer_event;
	COUNT(cpu, followed_stacks);
	if (send_moment(ctx, &scratch->moment, false))
		COUNT(cpu, samples_lost);
	return 0;
}

/* Of a waker outside the target only the kernel's memory is read. */
static __noinline int send_wake(void *ctx, struct pg_cpu *cpu, const struct waking *waking,
				bool is_followed)
{
	struct task_struct *current = bpf_get_current_task_btf();
	const struct pg_followed *followed = waking->followed;
	struct pg_wake *wake = LOOKUP(pg_wakes, 0);
	struct pg_window *window = waking->window;

	if (!wake)
		return 0;

	const long stack_size = bpf_get_stack(ctx, wake->kernel, sizeof(wake->kernel), 0);

	wake->kind = PG_RECORD_WAKE;
	wake->kernel_count = stack_size > 0 ? (__u64)stack_size / sizeof(wake->kernel[0]) : 0;
	wake->token = window ? window->token : 0;
	wake->deadline = window ? window->deadline : 0;
	wake->followed_tid = is_followed ? tid_of(waking->task) : 0;
	wake->cgroup.names_size = 0;
	wake->cgroup.reaches_root = 0;
	describe_task(&wake->waker, current);
	if (followed && !followed->waker_in_target && !followed->ending.by_interrupt)
		pg_name_cgroup(&wake->cgroup, (__u64)BPF_CORE_READ(current, cgroups, dfl_cgrp));
	if (window)
		window->has_records = 1;

	const __u64 size = clamp_size(__builtin_offsetof(struct pg_wake, cgroup.names) +
					      wake->cgroup.names_size,
				      sizeof(*wake));

	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, wake, size))
		COUNT(cpu, waits_lost);
	return 0;
}

static __always_inline void report_waker(void *ctx, const struct waking *waking)
{
	const struct pg_followed *followed = waking->followed;
	const bool is_by_target =
		followed && followed->waker_in_target && !followed->ending.by_interrupt;
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return;
	if (is_by_target)
		sample_waker(ctx, cpu);
	if (waking->window || !is_by_target)
		send_wake(ctx, cpu, waking, followed && !is_by_target);
}
