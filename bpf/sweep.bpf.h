/* The loader's pass over all threads and windows, which ends those that no source will end. */
#pragma once

#include "source/sources.bpf.h"
#include "thread.bpf.h"
#include "waits.bpf.h"

static __always_inline bool claim_if_due(struct pg_window *window)
{
	return is_open(window) && shared.sweep.allowance &&
	       (shared.sweep.end_all || source_wants_end(window) ||
		window->deadline <= shared.sweep.time) &&
	       claim(window, PG_OPENED);
}

/*
 * Takes THREAD off WINDOW, and returns the time of that. The wait that it is in, if any, is
 * reported if there is a TASK. Not inlined: the verifier adds up the frames under window_end().
 */
static __noinline __u64 detach_thread(void *ctx, struct pg_thread *thread, struct pg_window *window,
				      struct task_struct *task)
{
	const __u64 time = settle_counts(thread, window, shared.sweep.time);
	struct pg_wait wait = {};

	thread->works_for = NO_WINDOW;
	if (thread->place == PG_ON_CPU)
		return time;
	if (account_waiting(thread, window, time, thread->place == PG_ASLEEP, &wait) && task)
		send_stuck(ctx, window, task, &wait);
	window->since = time;
	return time;
}

static __always_inline void sweep_window(void *ctx, struct pg_window *window, __u64 time)
{
	const bool is_overdue = time >= window->deadline;

	/* The close, when it comes, is no stray. */
	if (!is_overdue)
		window->owed_closes += window->depth;
	shared.sweep.allowance--;
	source_interrupt(window);
	window_end(ctx, window, time, is_overdue ? PG_END_TIMEOUT : shared.sweep.end);
}

static __always_inline void sweep_task(void *ctx, struct task_struct *task)
{
	struct pg_entry *entry = entry_find(task->pid);
	struct pg_window *window = window_of(entry);

	if (!window || !claim_if_due(window))
		return;
	source_inspect(window, task, false);
	sweep_window(ctx, window, detach_thread(ctx, &entry->thread, window, task));
}

/*
 * An idle thread keeps its entry for its next window, unless others may need the room. One whose
 * window timed out needs it to know its close, which matters less than another's window.
 */
static __always_inline bool should_give_way(const struct pg_entry *entry)
{
	const bool awaits_close = entry->window.owed_closes && config.nesting != PG_NEST_IGNORE;

	return entry->thread.works_for == NO_WINDOW &&
	       shared.entry_count > config.thread_capacity / 4 * (awaits_close ? 3 : 2);
}

static __always_inline void evict(struct pg_window *window, __u32 key)
{
	struct pg_cpu *cpu = this_cpu();

	if (cpu && claim(window, PG_IDLE) && !entry_delete(cpu, key))
		publish(window, PG_IDLE);
}

struct sweep_walk {
	void *ctx;
};

/* What is still due here has no task: an idle CPU's window, or one that no thread works for. */
static long sweep_entry(void *map, const __u32 *key, struct pg_entry *entry,
			struct sweep_walk *walk)
{
	struct pg_window *window = &entry->window;

	if (claim_if_due(window)) {
		__u64 time = shared.sweep.time;

		if (entry->thread.works_for == *key)
			time = detach_thread(walk->ctx, &entry->thread, window, NULL);
		sweep_window(walk->ctx, window, time);
		if (!source_reuses_key(*key))
			evict(window, *key);
	} else if (window->open != PG_IDLE) {
		shared.sweep.next_deadline = earlier(shared.sweep.next_deadline, window->deadline);
	} else if (kind_of(*key) == KEY_THREAD && should_give_way(entry)) {
		evict(window, *key);
	}
	return 0;
}

static __always_inline void sweep_table(void *ctx)
{
	struct sweep_walk walk = {ctx};

	sources_before_sweep(ctx);
	bpf_for_each_map_elem(&pg_windows, sweep_entry, &walk, 0);
	sources_after_sweep(ctx);
}

/* Runs for each task, and then once without one. */
SEC("iter/task")
int pg_sweep(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;

	if (task)
		sweep_task(ctx, task);
	else
		sweep_table(ctx);
	return 0;
}

/* The loader runs it on each CPU before a sweep, which cannot read another CPU's counters. */
SEC("raw_tp")
int pg_read_counts(void *ctx)
{
	struct pg_entry *entry = entry_find(key_of(bpf_get_current_task_btf()));
	struct pg_window *window = window_of(entry);

	if (window)
		update_counts(&entry->thread, window);
	return 0;
}
