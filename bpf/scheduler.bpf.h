/* The programs on the scheduler's tracepoints, which follow threads to their exits. */
#pragma once

#include "source/sources.bpf.h"
#include "thread.bpf.h"
#include "waits.bpf.h"

/* Going off the CPU notes only the time. */
static __always_inline void switch_out(struct pg_cpu *cpu, struct task_struct *task, bool asleep,
				       __u64 now)
{
	struct pg_entry *entry = entry_find(key_of(task));
	struct pg_window *window = window_of(entry);

	want_no_samples(cpu, now);
	if (!window)
		return;
	if (asleep)
		source_inspect(window, task, true);
	thread_switch_out(&entry->thread, window, task, asleep, now);
}

static __always_inline void switch_in(void *ctx, struct pg_cpu *cpu, __u32 key,
				      struct task_struct *previous, __u64 now)
{
	struct pg_entry *entry = entry_find(key);
	struct pg_window *window = window_of(entry);

	if (!window)
		return;
	end_wait(ctx, cpu, entry, window, previous, now);
	thread_switch_in(cpu, entry, window, now);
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
	if (long_turn)
		note_holder(cpu, previous, long_turn, now);
	if (!matters)
		return 0;
	if (cpu->has_wait)
		send_wait(ctx, cpu, false);
	switch_out(cpu, previous, asleep, now);
	switch_in(ctx, cpu, next_key, previous, now);
	pace_now(ctx, cpu, now);
	return 0;
}

static __always_inline void wake(void *ctx, __u32 key)
{
	struct pg_entry *entry = entry_find(key);
	struct pg_window *window = window_of(entry);

	if (!window)
		return;

	const __u64 now = bpf_ktime_get_ns();

	thread_wake(&entry->thread, now);
	report_waker(ctx, &entry->thread, window, now);
}

SEC("tp_btf/sched_waking")
int pg_waking(__u64 *ctx)
{
	wake(ctx, ((struct task_struct *)ctx[0])->pid);
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int pg_migrate(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];
	struct pg_entry *entry = entry_find(task->pid);

	if (window_of(entry) && entry->thread.place != PG_ON_CPU)
		throttling_move(&entry->thread.throttling, task, ctx[1], bpf_ktime_get_ns());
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
	entry_delete(cpu, key);
}

SEC("tp_btf/sched_process_exit")
int pg_exit(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];

	forget_thread(ctx, task->pid, task);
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
	target_exec(ctx, task);
	return 0;
}
