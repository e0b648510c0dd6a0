/* The loader's pass over all threads and windows, which ends those that no source will end. */
#pragma once

#include "source/sources.bpf.h"
#include "thread.bpf.h"
#include "waits.bpf.h"

DEFINE_MAP(pg_sleeper, ARRAY, __u32, struct pg_followed, 1, 0);

/* Whether a window that is due must wait until the loader has had the sleeping threads described.
 */
static __always_inline bool sweep_awaits_sleepers(void)
{
	if (!shared.sweep.may_await_sleepers || !is_following())
		return false;
	shared.sweep.awaits_sleepers = 1;
	return true;
}

static __always_inline bool claim_if_due(struct pg_window *window)
{
	return is_open(window) && shared.sweep.allowance &&
	       (shared.sweep.end_all || source_wants_end(window) ||
		window->deadline <= shared.sweep.time) &&
	       !sweep_awaits_sleepers() && claim(window, PG_OPENED);
}

/* Takes THREAD off WINDOW, and returns the time of that. WAIT gets the one that it is in, if any.
 */
static __noinline __u64 detach_thread(struct pg_thread *thread, struct pg_window *window,
				      struct pg_wait *wait)
{
	const __u64 time = settle_counts(thread, window, shared.sweep.time);

	thread->works_for = NO_WINDOW;
	wait->count = 0;
	if (thread->place == PG_ON_CPU)
		return time;
	account_waiting(thread, window, time, thread->place == PG_ASLEEP, wait);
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
	struct pg_stuck *stuck = LOOKUP(pg_scratch, SCRATCH_SWEEP);
	struct pg_entry *entry = entry_find(task->pid);
	struct pg_window *window = window_of(entry);
	struct pg_cpu *cpu = this_cpu();

	if (!window || !stuck || !cpu || !claim_if_due(window))
		return;
	source_inspect(window, task, false);

	struct pg_wait *wait = &stuck->description.wait;
	const __u64 time = detach_thread(&entry->thread, window, wait);

	if (wait->count) {
		wait->holder = (struct pg_task){};
		stuck->description.followed = 0;
		fill_wait(&stuck->moment, window, wait);
		if (send_stuck(ctx, stuck, task)) {
			COUNT(cpu, waits_lost);
			window->lost_samples = 1;
		}
	}
	sweep_window(ctx, window, time);
}

/* What a window that is about to time out waits for may itself be waiting still. */
static __always_inline int describe_sleeper(void *ctx, struct task_struct *task)
{
	struct pg_stuck *stuck = LOOKUP(pg_scratch, SCRATCH_SWEEP);
	struct pg_cpu *cpu = this_cpu();

	if (!stuck || !cpu || !shared.sweep.allowance || task->flags & (PF_KTHREAD | PF_EXITING) ||
	    BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
		return 0;

	struct pg_followed *followed = followed_of(task, true);
	struct pg_description *description = &stuck->description;
	const __u64 now = bpf_ktime_get_ns();

	if (!followed || followed->described_at == shared.sweep.time)
		return 0;
	followed->described_at = shared.sweep.time;

	/* The thread can wake at any moment, so its entry is left to the scheduler's programs. */
	struct pg_followed *copy = LOOKUP(pg_sleeper, 0);

	if (!copy)
		return 0;
	*copy = *followed;
	if (!task->__state)
		note_runnable(copy, task, now);
	else if (!is_noted_as_waiting(copy, task))
		adopt_sleeper(copy, task, now);
	measure_wait(copy, &description->wait, now);
	description->unfinished = 1;
	pg_describe_followed(description, copy, 0, now);
	describe_task(&description->task, task);
	fill_wait(&stuck->moment, NULL, &description->wait);
	shared.sweep.allowance--;
	if (send_stuck(ctx, stuck, task))
		lose_wait(cpu, description);
	return 0;
}

/*
 * An idle thread keeps its entry for its next window, unless others may need the room. One whose
 * window timed out needs it to know its close, which matters less than another's window.
 */
static __always_inline bool should_give_way(const struct pg_entry *entry)
{
	const bool awaits_close = entry->window.owed_closes && config.nesting != PG_NEST_IGNORE;

	return entry->thread.works_for == NO_WINDOW &&
	       (entry->thread.is_gone ||
		shared.entry_count > config.thread_capacity / 4 * (awaits_close ? 3 : 2));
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
			time = detach_thread(&entry->thread, window, &(struct pg_wait){});
		sweep_window(walk->ctx, window, time);
		if (!source_reuses_key(*key) || entry->thread.is_gone)
			evict(window, *key);
	} else if (window->open != PG_IDLE) {
		shared.sweep.next_deadline = earlier(shared.sweep.next_deadline, window->deadline);
	} else if ((kind_of(*key) == KEY_THREAD || kind_of(*key) == KEY_VALUE) &&
		   should_give_way(entry)) {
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

	if (shared.sweep.describes_sleepers)
		return task ? describe_sleeper(ctx, task) : 0;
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
