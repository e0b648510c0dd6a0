/*
 * Which of a window's waits are reported, and with what. One that proves to matter gets its stack
 * from an irq_work, which interrupts the thread just as it resumes.
 */
#pragma once

#include "sampler.bpf.h"

/* So many waits of a window that is sure to be slow have their own stack, however brief. */
#define FIRST_WAITS 8
#define LONG_TURN_NS 200000

static __always_inline bool deserves_stack(const struct pg_window *window, __u64 waited, __u64 now)
{
	return window->waits.brief_blocked_ns + window->waits.brief_runnable_ns + waited >=
		       config.brief_wait_ns ||
	       (window->waits.reported < FIRST_WAITS &&
		(window->baseline || now - window->start_ns >= rule_slower_than()));
}

static __always_inline void fill_wait(struct pg_moment *moment, struct pg_window *window,
				      const struct pg_wait *wait)
{
	moment->kind = PG_RECORD_WAIT;
	moment->in_own_interrupt = 1;
	moment->token = window->token;
	moment->deadline = window->deadline;
	moment->wait = *wait;
	if (wait->throttled_ns)
		describe_quota(&moment->quota, wait->throttled_by);
	moment->wait.throttled_by = 0;
	window->has_records = 1;
}

/* Sends the pending wait. Runs with interrupts off. */
static __noinline int send_wait(void *ctx, struct pg_cpu *cpu, bool with_stack)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_INTERRUPT);
	struct pg_entry *entry = entry_find(cpu->waiter_works_for);

	cpu->has_wait = 0;
	if (!scratch || !entry || entry->window.start_ns > cpu->wait.start)
		return 0;

	struct pg_window *window = &entry->window;
	struct pg_moment *moment = &scratch->moment;

	fill_wait(moment, window, &cpu->wait);
	if (with_stack && !send_moment(ctx, moment))
		return 0;
	if (with_stack) {
		COUNT(cpu, samples_lost);
		window->lost_samples = 1;
	}
	moment->uprobes.return_count = 0;
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, moment,
				  is_throttled_wait(moment)
					  ? sizeof(*moment)
					  : __builtin_offsetof(struct pg_moment, returns))) {
		COUNT(cpu, waits_lost);
		window->lost_samples = 1;
	}
	return 0;
}

/* Brief waits are summed until they amount to a long one, and the last stands for them all. */
static __always_inline bool gather(const struct pg_thread *thread, struct pg_window *window,
				   struct pg_wait *wait, __u64 now)
{
	struct pg_wait_tally *tally = &window->waits;
	const __u64 waited = wait->blocked_ns + wait->runnable_ns;
	const bool due = thread->wake_noted || deserves_stack(window, waited, now);

	if (waited >= config.brief_wait_ns)
		return true;
	tally->brief_blocked_ns += wait->blocked_ns;
	tally->brief_runnable_ns += wait->runnable_ns;
	tally->brief_count++;
	if (!due)
		return false;
	wait->blocked_ns = tally->brief_blocked_ns;
	wait->runnable_ns = tally->brief_runnable_ns;
	wait->count = tally->brief_count;
	tally->brief_blocked_ns = 0;
	tally->brief_runnable_ns = 0;
	tally->brief_count = 0;
	return true;
}

/* How long TASK has just run. The scheduler keeps this only for ordinary tasks. */
static __always_inline __u64 turn_of(struct task_struct *task)
{
	const __u64 turn = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;

	return turn >= LONG_TURN_NS && task->prio >= MAX_RT_PRIO && task->pid ? turn : 0;
}

static __always_inline void note_holder(struct pg_cpu *cpu, struct task_struct *task, __u64 turn,
					__u64 now)
{
	describe_task(&cpu->holder, task);
	cpu->held_from = now - turn;
	cpu->held_until = now;
}

/*
 * The task just before the waiter may have run only for an instant, after the true culprit. Nobody
 * answers for throttled time, and who held the CPU before that is not known.
 */
static __always_inline void name_holder(struct pg_cpu *cpu, const struct pg_thread *thread,
					struct task_struct *previous, __u64 now)
{
	const __u64 held_ns = cpu->wait.runnable_ns - cpu->wait.throttled_ns;
	const __u64 from = later(cpu->held_from, now - held_ns);

	if (cpu->wait.throttled_ns &&
	    (!held_ns || !thread->throttling.from_the_start || !previous->pid))
		cpu->wait.holder = (struct pg_task){};
	else if (cpu->held_until > from && cpu->held_until - from >= now - cpu->held_until)
		cpu->wait.holder = cpu->holder;
	else
		describe_task(&cpu->wait.holder, previous);
}

/* The thread of ENTRY is taking this CPU over from PREVIOUS. */
static __always_inline void end_wait(void *ctx, struct pg_cpu *cpu, struct pg_entry *entry,
				     struct pg_window *window, struct task_struct *previous,
				     __u64 now)
{
	if (!account_waiting(&entry->thread, window, now, false, &cpu->wait) ||
	    !gather(&entry->thread, window, &cpu->wait, now))
		return;
	name_holder(cpu, &entry->thread, previous, now);
	cpu->waiter_key = entry->window.key;
	cpu->waiter_works_for = window->key;
	cpu->has_wait = 1;
	window->waits.reported++;
	if (config.may_wake)
		raise_irq_work(ctx, cpu);
	else
		send_wait(ctx, cpu, false);
}

/* The current task, or an interrupt on it, is waking THREAD. */
static __always_inline void report_waker(void *ctx, struct pg_thread *thread,
					 struct pg_window *window, __u64 now)
{
	if (thread->place != PG_ASLEEP || now <= window->sample_from || now > window->deadline ||
	    !deserves_stack(window, now - window->since, now))
		return;

	struct pg_wake wake = {
		.kind = PG_RECORD_WAKE, .token = window->token, .deadline = window->deadline};
	const long size = bpf_get_stack(ctx, wake.kernel, sizeof(wake.kernel), 0);

	wake.kernel_count = size > 0 ? (__u64)size / sizeof(wake.kernel[0]) : 0;
	describe_task(&wake.waker, bpf_get_current_task_btf());
	thread->wake_noted = 1;
	window->has_records = 1;
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &wake, sizeof(wake))) {
		struct pg_cpu *cpu = this_cpu();

		if (cpu)
			COUNT(cpu, waits_lost);
	}
}

/* TASK is still off the CPU as its window ends. The loader adds the user stack's memory. */
static __always_inline void send_stuck(void *ctx, struct pg_window *window,
				       struct task_struct *task, const struct pg_wait *wait)
{
	struct pg_stuck *stuck = LOOKUP(pg_scratch, SCRATCH_SWEEP);
	struct pg_cpu *cpu = this_cpu();

	if (!stuck || !cpu)
		return;

	const long size = bpf_get_task_stack(task, stuck->kernel, sizeof(stuck->kernel), 0);

	_Static_assert(sizeof(stuck->registers) == sizeof(struct pt_regs), "the registers fit");
	stuck->kind = PG_RECORD_STUCK;
	stuck->kernel_count = size > 0 ? (__u64)size / sizeof(stuck->kernel[0]) : 0;
	bpf_probe_read_kernel(stuck->registers, sizeof(stuck->registers),
			      (void *)bpf_task_pt_regs(task));
	fill_wait(&stuck->moment, window, wait);
	stuck->moment.in_own_interrupt = 0;
	describe_moment(&stuck->moment, task);
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, stuck, sizeof(*stuck))) {
		COUNT(cpu, waits_lost);
		window->lost_samples = 1;
	}
}

/* Does what raise_irq_work() was called for: takes a pending wait's stack, and starts the timer. */
SEC(AFTER_IRQ_WORK)
int pg_irq_work(__u64 *ctx)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !cpu->irq_work_pending)
		return 0;
	cpu->irq_work_pending = 0;
	COUNT(cpu, ticks);
	if (cpu->has_wait)
		send_wait(ctx, cpu, cpu->waiter_key == key_of(bpf_get_current_task_btf()));
	if (config.has_timer) {
		const __u64 now = bpf_ktime_get_ns();
		const __u64 goal = timer_goal(cpu, now);

		if (timer_misses(cpu, goal, now))
			timer_arm(cpu, goal, now);
	}
	return 0;
}
