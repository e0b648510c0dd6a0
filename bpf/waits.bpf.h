/*
 * Following a window's thread through the scheduler. Going off the CPU notes only the time. A wait
 * that proves to matter gets its stack from a kick, which interrupts the thread just as it resumes.
 */
#pragma once

#include "callers.bpf.h"
#include "quota.bpf.h"
#include "samples.bpf.h"

/* So many waits of a window that is sure to be slow have their own stack, however brief. */
#define FIRST_WAITS 8
#define LONG_TURN_NS 200000

static __always_inline bool deserves_stack(const struct pg_thread *thread, __u64 waited, __u64 now)
{
	return thread->brief_blocked_ns + thread->brief_runnable_ns + waited >=
		       config.brief_wait_ns ||
	       (thread->waits_reported < FIRST_WAITS &&
		(thread->baseline || now - thread->window.start_ns >= config.slower_than_ns));
}

static __always_inline void fill_wait(struct pg_moment *moment, struct pg_thread *thread,
				      const struct pg_wait *wait)
{
	moment->kind = PG_RECORD_WAIT;
	moment->in_own_interrupt = 1;
	moment->token = thread->token;
	moment->deadline = thread->deadline;
	moment->wait = *wait;
	if (wait->throttled_ns)
		describe_quota(&moment->quota, wait->throttled_by);
	moment->wait.throttled_by = 0;
	thread->has_records = 1;
}

/* Sends the pending wait. Runs with interrupts off. */
static __noinline int send_wait(void *ctx, struct pg_cpu *cpu, bool with_stack)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_INTERRUPT);
	struct pg_thread *thread = thread_find(cpu->waiter_key);

	cpu->has_wait = 0;
	if (!scratch || !thread || thread->window.start_ns > cpu->wait.start)
		return 0;

	struct pg_moment *moment = &scratch->moment;

	fill_wait(moment, thread, &cpu->wait);
	if (with_stack && !send_moment(ctx, moment))
		return 0;
	if (with_stack) {
		COUNT(cpu, samples_lost);
		thread->lost_samples = 1;
	}
	moment->uprobes.return_count = 0;
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, moment,
				  is_throttled_wait(moment)
					  ? sizeof(*moment)
					  : __builtin_offsetof(struct pg_moment, returns))) {
		COUNT(cpu, waits_lost);
		thread->lost_samples = 1;
	}
	return 0;
}

/* Brief waits are summed until they amount to a long one, and the last stands for them all. */
static __always_inline bool gather(struct pg_thread *thread, struct pg_wait *wait, __u64 now)
{
	const __u64 waited = wait->blocked_ns + wait->runnable_ns;
	const bool due = thread->wake_noted || deserves_stack(thread, waited, now);

	if (waited >= config.brief_wait_ns)
		return true;
	thread->brief_blocked_ns += wait->blocked_ns;
	thread->brief_runnable_ns += wait->runnable_ns;
	thread->brief_count++;
	if (!due)
		return false;
	wait->blocked_ns = thread->brief_blocked_ns;
	wait->runnable_ns = thread->brief_runnable_ns;
	wait->count = thread->brief_count;
	thread->brief_blocked_ns = 0;
	thread->brief_runnable_ns = 0;
	thread->brief_count = 0;
	return true;
}

/* How long TASK has just run. The scheduler keeps this only for ordinary tasks. */
static __always_inline __u64 turn_of(struct task_struct *task)
{
	const __u64 turn = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;

	return turn >= LONG_TURN_NS && task->prio >= MAX_RT_PRIO && task->pid ? turn : 0;
}

/*
 * The task just before the waiter may have run only for an instant, after the true culprit. Nobody
 * answers for throttled time, and who held the CPU before that is not known.
 */
static __always_inline void name_holder(struct pg_cpu *cpu, const struct pg_thread *thread,
					struct task_struct *previous, __u64 now)
{
	const __u64 held_ns = cpu->wait.runnable_ns - cpu->wait.throttled_ns;
	const __u64 from = later(cpu->hog_from, now - held_ns);

	if (cpu->wait.throttled_ns &&
	    (!held_ns || !thread->throttling.from_the_start || !previous->pid))
		cpu->wait.holder = (struct pg_task){};
	else if (cpu->hog_until > from && cpu->hog_until - from >= now - cpu->hog_until)
		cpu->wait.holder = cpu->hog;
	else
		describe(&cpu->wait.holder, previous);
}

static __always_inline void switch_out(struct pg_cpu *cpu, struct task_struct *task, bool asleep,
				       __u64 now)
{
	struct pg_thread *thread = thread_find(key_of(task));

	want_no_samples(cpu, now);
	if (!thread || !is_open(thread))
		return;
	stop_counting(thread);
	count_switch(thread, now);
	account_missed_switch(thread, now);
	account_running(thread, &thread->times, now);
	throttling_begin(&thread->throttling, task, now);
	thread->since = now;
	if (asleep)
		check_frame(&thread->call, task, true);
	thread->place = asleep ? PG_ASLEEP : PG_PREEMPTED;
}

static __always_inline void switch_in(void *ctx, struct pg_cpu *cpu, __u32 key,
				      struct task_struct *previous, __u64 now)
{
	struct pg_thread *thread = thread_find(key);

	if (!thread || !is_open(thread))
		return;
	if (account_waiting(thread, &thread->times, now, false, &cpu->wait) &&
	    gather(thread, &cpu->wait, now)) {
		name_holder(cpu, thread, previous, now);
		cpu->waiter_key = key;
		cpu->has_wait = 1;
		thread->waits_reported++;
		if (config.may_wake)
			kick(ctx, cpu);
		else
			send_wait(ctx, cpu, false);
	}
	thread->since = now;
	thread->place = PG_ON_CPU;
	thread->last_cpu = bpf_get_smp_processor_id();
	thread->wake_noted = 0;
	if (now < thread->deadline) {
		start_counting(thread);
		want_samples(cpu, thread);
	}
}

SEC("tp_btf/sched_switch")
int pg_switch(__u64 *ctx)
{
	struct task_struct *previous = (struct task_struct *)ctx[1];
	struct task_struct *next = (struct task_struct *)ctx[2];
	const __u32 previous_key = key_of(previous);
	const __u32 next_key = key_of(next);
	const __u64 long_turn = turn_of(previous);
	/* With cpu scope, a timer that an idle CPU gave away must be started again. */
	const bool matters =
		is_watched(previous_key) || is_watched(next_key) || config.scope == PG_SCOPE_CPU;

	if (!matters && !long_turn)
		return 0;

	const bool asleep = !(__u8)ctx[0] && (__u32)ctx[3];
	const __u64 now = bpf_ktime_get_ns();
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (long_turn) {
		describe(&cpu->hog, previous);
		cpu->hog_from = now - long_turn;
		cpu->hog_until = now;
	}
	if (!matters)
		return 0;
	if (cpu->has_wait)
		send_wait(ctx, cpu, false);
	switch_out(cpu, previous, asleep, now);
	switch_in(ctx, cpu, next_key, previous, now);
	pace_now(ctx, cpu, now);
	return 0;
}

SEC("tp_btf/sched_waking")
int pg_waking(__u64 *ctx)
{
	struct pg_thread *thread = thread_find(((struct task_struct *)ctx[0])->pid);

	if (!thread || !is_open(thread))
		return 0;

	const __u64 now = bpf_ktime_get_ns();

	thread->woken_at = now;
	if (thread->place == PG_ASLEEP)
		throttling_restart(&thread->throttling, now);
	if (thread->place != PG_ASLEEP || now <= thread->sample_from || now > thread->deadline ||
	    !deserves_stack(thread, now - thread->since, now))
		return 0;

	struct pg_wake wake = {
		.kind = PG_RECORD_WAKE, .token = thread->token, .deadline = thread->deadline};
	const long size = bpf_get_stack(ctx, wake.kernel, sizeof(wake.kernel), 0);

	wake.kernel_count = size > 0 ? (__u64)size / sizeof(wake.kernel[0]) : 0;
	describe(&wake.waker, bpf_get_current_task_btf());
	thread->wake_noted = 1;
	thread->has_records = 1;
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &wake, sizeof(wake))) {
		struct pg_cpu *cpu = this_cpu();

		if (cpu)
			COUNT(cpu, waits_lost);
	}
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int pg_migrate(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];
	struct pg_thread *thread = thread_find(task->pid);

	if (thread && is_open(thread) && thread->place != PG_ON_CPU)
		throttling_move(&thread->throttling, task, ctx[1], bpf_ktime_get_ns());
	return 0;
}

/* The loader runs it on a CPU whose timer must tick, whatever runs there. */
SEC("raw_tp")
int pg_start_timer(void *ctx)
{
	struct pg_cpu *cpu = this_cpu();

	if (cpu)
		kick(ctx, cpu);
	return 0;
}

/* The far end of a kick: a hard interrupt that holds no lock. x86 only. */
SEC("tp_btf/irq_work_exit")
int pg_irq_work(__u64 *ctx)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !cpu->kicked)
		return 0;
	cpu->kicked = 0;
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
