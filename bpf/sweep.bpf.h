/* The loader's pass over all threads, which ends the windows that no trigger will end. */
#pragma once

#include "waits.bpf.h"
#include "windows.bpf.h"
/* After waits.bpf.h: programs on one tracepoint run in the order that they are defined. */
#include "requests.bpf.h"

static __always_inline bool is_due(const struct pg_thread *thread)
{
	return is_open(thread) && shared.sweep.allowance &&
	       (shared.sweep.end_all || (shared.sweep.end_manual && thread->manual) ||
		thread->deadline <= shared.sweep.time);
}

/* The loader adds the user stack's memory. */
static __always_inline void send_stuck(void *ctx, struct pg_thread *thread,
				       struct task_struct *task, const struct pg_wait *wait)
{
	struct pg_stuck *stuck = LOOKUP(pg_scratch, SCRATCH_SWEEP);
	struct pg_cpu *cpu = this_cpu();

	if (!stuck || !cpu)
		return;

	const long size = bpf_get_task_stack(task, stuck->kernel, sizeof(stuck->kernel), 0);

	stuck->kind = PG_RECORD_STUCK;
	stuck->kernel_count = size > 0 ? (__u64)size / sizeof(stuck->kernel[0]) : 0;
	bpf_probe_read_kernel(stuck->registers, sizeof(stuck->registers),
			      (void *)bpf_task_pt_regs(task));
	fill_wait(&stuck->moment, thread, wait);
	stuck->moment.in_own_interrupt = 0;
	describe_moment(&stuck->moment, task);
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, stuck, sizeof(*stuck))) {
		COUNT(cpu, waits_lost);
		thread->lost_samples = 1;
	}
}

/*
 * Accounts the wait, if any, that the window ends in at TIME, and reports it if there is a TASK.
 * Not inlined, because the verifier adds up the frames under window_end().
 */
static __noinline int settle(void *ctx, struct pg_thread *thread, struct task_struct *task,
			     __u64 time)
{
	struct pg_wait wait = {};

	if (thread->place == PG_ON_CPU)
		return 0;
	if (account_waiting(thread, &thread->times, time, thread->place == PG_ASLEEP, &wait) &&
	    task)
		send_stuck(ctx, thread, task, &wait);
	thread->since = time;
	return 0;
}

static __always_inline void finish(void *ctx, struct pg_thread *thread, __u64 time)
{
	/* The close, when it comes, is no stray. */
	if (time < thread->deadline)
		thread->owed_closes += thread->depth;
	shared.sweep.allowance--;
	window_end(ctx, thread, time, shared.sweep.end);
}

/*
 * An idle thread keeps its entry for its next window, unless others may need the room. One whose
 * window timed out needs it to know its close, which matters less than another's window.
 */
static __always_inline bool should_give_way(const struct pg_thread *thread)
{
	const bool awaits_close = thread->owed_closes && config.nesting != PG_NEST_IGNORE;

	return shared.thread_count > config.thread_capacity / 4 * (awaits_close ? 3 : 2);
}

static __always_inline void evict(struct pg_thread *thread, __u32 key)
{
	struct pg_cpu *cpu = this_cpu();

	if (cpu && claim(thread, PG_IDLE) && !thread_delete(cpu, key))
		publish(thread, PG_IDLE);
}

struct sweep_walk {
	struct bpf_iter__task *ctx;
};

/* What is still due here has no task: an idle CPU's window, or one that no thread owns. */
static long sweep_entry(void *map, const __u32 *key, struct pg_thread *thread,
			struct sweep_walk *walk)
{
	if (is_due(thread) && claim(thread, PG_IN_WINDOW)) {
		const __u64 time = settle_counts(thread, shared.sweep.time);

		settle(walk->ctx, thread, NULL, time);
		release_switch(*key);
		finish(walk->ctx, thread, time);
		if (*key >= KEY_PARKED && *key < KEY_SWITCH)
			evict(thread, *key);
	} else if (thread->window.open != PG_IDLE) {
		shared.sweep.next_deadline = earlier(shared.sweep.next_deadline, thread->deadline);
	} else if (*key < KEY_IDLE && should_give_way(thread)) {
		evict(thread, *key);
	}
	return 0;
}

static __always_inline void open_manual(void *ctx)
{
	struct pg_cpu *cpu = this_cpu();
	struct pg_thread *thread = cpu ? window_open_ownerless(ctx, cpu, KEY_MANUAL, PG_SCOPE_ALL,
							       0, shared.sweep.time)
				       : NULL;

	if (thread)
		window_send(ctx, thread, NULL, PG_STILL_OPEN, PG_END_STOP);
}

/* The loader runs it on each CPU before a sweep, which cannot read another CPU's counters. */
SEC("raw_tp")
int pg_read_counts(void *ctx)
{
	struct pg_thread *thread = thread_find(key_of(bpf_get_current_task_btf()));

	if (thread && is_open(thread))
		update_counts(thread);
	return 0;
}

/* Runs for each task, and then once without one. */
SEC("iter/task")
int pg_sweep(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (!task) {
		struct sweep_walk walk = {ctx};

		settle_switches(ctx);
		bpf_for_each_map_elem(&pg_windows, sweep_entry, &walk, 0);
		if (shared.sweep.open_manual)
			open_manual(ctx);
		return 0;
	}

	const __u32 key = task->pid;
	struct pg_thread *thread = thread_find(key);

	if (!thread || !is_due(thread) || !claim(thread, PG_IN_WINDOW))
		return 0;
	check_frame(&thread->call, task, false);

	const __u64 time = settle_counts(thread, shared.sweep.time);

	settle(ctx, thread, task, time);
	finish(ctx, thread, time);
	return 0;
}
