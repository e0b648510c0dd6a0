/*
 * Who readied a goroutine. Go's locks have no owner, but the goroutine that unlocks one leaves the
 * waiter to run next on its own processor. It is seen there as the thread wakes another to take it,
 * is sampled, or is preempted.
 */
#pragma once

#include "following.bpf.h"
#include "runtime/go.bpf.h"

/* Returns whether the current thread's goroutine has readied one that has not yet run. */
__noinline bool pg_find_readying(struct pg_readying *record)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const __u32 pid = pid_of(task);
	const struct pg_runtime *runtime = runtime_of(pid);

	if (!record || !runtime || runtime->kind != PG_RUNTIME_GO)
		return false;

	const __u64 g = current_g();
	const __u64 thread = g ? read_user_word(g + GO_THREAD) : 0;
	const __u64 readier = thread ? read_user_word(thread + runtime->go.current) : 0;
	const __u64 processor = readier ? read_user_word(thread + runtime->go.processor) : 0;
	const __u64 readied = processor ? read_user_word(processor + runtime->go.next) : 0;

	if (!readied || readied == readier)
		return false;
	record->readier = pg_goroutine_id(pid, readier);
	record->readied = pg_goroutine_id(pid, readied);
	describe_task(&record->task, task);
	return true;
}

static __noinline int send_readying(void *ctx, __u64 now)
{
	struct pg_readying record = {.kind = PG_RECORD_READYING, .time = now};
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !pg_find_readying(&record))
		return 0;
	COUNT(cpu, followed_records);
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &record, sizeof(record))) {
		COUNT(cpu, waits_lost);
		note_gap(now, bpf_ktime_get_ns());
	}
	return 0;
}

/* Following is on. */
static __always_inline void note_readying(void *ctx, __u64 now)
{
	if (config.threadless && watches_goroutines)
		send_readying(ctx, now);
}
