/* The programs on the scheduler's tracepoints, which follow threads to their exits. */
#pragma once

#include "source/sources.bpf.h"
#include "thread.bpf.h"
#include "wakers.bpf.h"

/* Going off the CPU notes only the time. Returns whether the task has a window. */
static __always_inline bool switch_out(struct pg_cpu *cpu, struct task_struct *task, bool asleep,
				       __u64 now)
{
	struct pg_entry *entry = entry_find(key_of(task));
	struct pg_window *window = window_of(entry);

	want_no_samples(cpu, now);
	if (!window)
		return false;
	if (asleep)
		source_inspect(window, task, true);
	thread_switch_out(&entry->thread, window, task, asleep, now);
	return true;
}

/* A thread that is noted all the time has an entry by now. */
static __always_inline struct pg_followed *followed_at_switch(struct task_struct *task,
							      bool following)
{
	return following || is_noted(task->pid) ? followed_of(task, following) : NULL;
}

/* Returns whether the task has a window. */
static __always_inline bool switch_in(void *ctx, const struct incoming *incoming, bool following)
{
	struct pg_cpu *cpu = incoming->cpu;
	struct pg_entry *entry = entry_find(key_of(incoming->task));
	struct pg_window *window = window_of(entry);
	struct pg_followed *followed = followed_at_switch(incoming->task, following);
	const bool is_own = window && end_own_wait(incoming, entry, window);
	const bool is_followed = followed && following;

	if (is_own || is_followed)
		report_wait(ctx, incoming, is_own ? window : NULL, is_followed ? followed : NULL);
	if (window)
		thread_switch_in(cpu, entry, window, incoming->now);
	if (followed)
		followed_switch_in(followed, incoming->task, following, incoming->now);
	want_following(cpu, is_followed ? follows_of(followed, incoming->now) : PG_FOLLOWS_NOT,
		       incoming->now);
	return is_set(window);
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
	const bool matters = is_watched(previous_key) || is_watched(next_key) || is_following() ||
			     is_noted(previous_key) || is_noted(next_key) ||
			     config.scope == PG_SCOPE_CPU;

	if (!matters && !long_turn)
		return 0;

	const bool asleep = !(__u8)ctx[0] && (__u32)ctx[3];
	const __u64 now = bpf_ktime_get_ns();
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;
	if (long_turn)
		note_holder(cpu, previous, long_turn, now);
	if (!matters)
		return 0;
	/* Under PREEMPT_RT no interrupt comes for an irq_work that queues behind another. */
	if (!config.has_timer && cpu->has_wait)
		cpu->irq_work_pending = 0;
	if (cpu->has_wait)
		send_wait_without_stack(ctx, cpu);
	note_clock_offset(previous, now);

	const bool had_window = switch_out(cpu, previous, asleep, now);
	const bool following = following_now(ctx, now);
	struct pg_followed *followed = followed_at_switch(previous, following);

	if (followed)
		followed_switch_out(followed, previous, asleep, now);
	if (following && followed && !asleep)
		note_readying(ctx, now);
	if (following)
		cpu->counts.followed_switches++;
	if (switch_in(ctx, &(struct incoming){cpu, next, previous, now}, following) || had_window ||
	    config.scope == PG_SCOPE_CPU || following_needs_pacing(cpu, now))
		pace_now(ctx, cpu, now);
	return 0;
}

static __always_inline void wake(void *ctx, struct task_struct *task)
{
	struct pg_entry *entry = entry_find(task->pid);
	struct pg_window *window = window_of(entry);
	const bool wakes_noted = is_noted(task->pid);
	/* A thread that is handed work by a noted one must be noted too. */
	const bool is_by_noted = config.threadless && is_noted(bpf_get_current_task_btf()->pid);

	if (!window && !is_following() && !wakes_noted && !is_by_noted)
		return;

	struct waking waking = {.task = task, .now = bpf_ktime_get_ns()};

	if (window) {
		thread_wake(&entry->thread, waking.now);
		waking.window = wants_waker(&entry->thread, window, waking.now) ? window : NULL;
		following_now(ctx, waking.now);
	}
	if (is_following() || config.threadless)
		note_waking(ctx, &waking,
			    followed_of(task, is_following() || (is_by_noted && !wakes_noted)));
	if (is_following() && is_by_noted)
		note_readying(ctx, waking.now);
	if (is_set(waking.window) || waking.followed)
		report_waker(ctx, &waking);
}

SEC("tp_btf/sched_waking")
int pg_waking(__u64 *ctx)
{
	wake(ctx, (struct task_struct *)ctx[0]);
	return 0;
}

/* In the parent, before the child runs. To the walk, the parent has woken it. */
SEC("tp_btf/sched_process_fork")
int pg_fork(__u64 *ctx)
{
	struct task_struct *parent = (struct task_struct *)ctx[0];
	struct task_struct *task = (struct task_struct *)ctx[1];

	target_fork(ctx, task);

	struct pg_followed *followed =
		is_following() || is_noted(parent->pid) ? followed_of(task, true) : NULL;

	if (!followed)
		return 0;

	const __u64 now = bpf_ktime_get_ns();

	begin_wait(followed, task, true, now);
	followed_wake(followed, followed_find(parent->pid), task, false, now);
	followed->report = PG_REPORT_TIMES;
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int pg_migrate(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];
	struct pg_entry *entry = entry_find(task->pid);

	if (window_of(entry) && entry->thread.place != PG_ON_CPU)
		throttling_move(&entry->thread.throttling, task, ctx[1], bpf_ktime_get_ns());

	struct pg_followed *followed =
		is_following() && !throttles_tasks() ? followed_find(task->pid) : NULL;

	if (followed && followed->may_be_throttled && is_noted_as_waiting(followed, task))
		throttling_move(&followed->throttling, task, ctx[1], bpf_ktime_get_ns());
	return 0;
}

/* The current thread is done with KEY. Its TASK is NULL if it has left its old stack behind. */
static __always_inline void forget_thread(void *ctx, __u32 key, struct task_struct *task)
{
	struct pg_entry *entry = entry_find(key);
	struct pg_window *window = window_of(entry);
	struct pg_cpu *cpu = this_cpu();

	if (!entry || !cpu)
		return;
	if (window) {
		if (task)
			source_inspect(window, task, true);
		source_interrupt(window);
		thread_end_window(ctx, cpu, &entry->thread, window, bpf_ktime_get_ns(),
				  PG_END_EXIT);
	}
	/* The sweep may be ending its window just now, and then deletes it afterwards. */
	__sync_lock_test_and_set(&entry->thread.is_gone, 1);
	if (entry->window.open != PG_CLAIMED)
		entry_delete(cpu, key);
}

/* The current thread will not be known by TID again. */
static __always_inline void stop_following(void *ctx, __u32 tid)
{
	struct pg_followed *followed = is_following() ? followed_find(tid) : NULL;
	struct pg_cpu *cpu = this_cpu();

	if (followed && owes_waits(followed))
		send_unsent(ctx, followed, bpf_ktime_get_ns());
	if (cpu)
		followed_delete(cpu, tid);
}

SEC("tp_btf/sched_process_exit")
int pg_exit(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];

	forget_thread(ctx, task->pid, task);
	stop_following(ctx, task->pid);
	target_exit(task);
	return 0;
}

/* A thread other than the leader takes the leader's id, and nothing else would free its own. */
SEC("tp_btf/sched_process_exec")
int pg_exec(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];
	const __u32 old_id = ctx[1];

	if (config.user_probes || old_id != (__u32)task->pid)
		forget_thread(ctx, old_id, NULL);
	if (old_id != (__u32)task->pid)
		stop_following(ctx, old_id);
	target_exec(ctx, task);
	return 0;
}
