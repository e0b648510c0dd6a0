/* Start-up, and the births and deaths of threads. */
#pragma once

#include "arrivals.bpf.h"
#include "windows.bpf.h"

static long prepare_timer(__u32 cpu, void *unused)
{
	struct pg_timer *timer = LOOKUP(pg_timers, cpu);

	if (!timer || bpf_timer_init(&timer->timer, &pg_timers, CLOCK_MONOTONIC))
		return 1;
	return bpf_timer_set_callback(&timer->timer, timer_expired) != 0;
}

/* The loader runs it once. Returns 0 on success. */
SEC("syscall")
int pg_prepare(void *ctx)
{
	struct pid *pid = BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid);
	const __u32 level = BPF_CORE_READ(pid, level);
	struct upid *number = upid_at(pid, level);

	shared.namespace_level = level;
	shared.pid_namespace = (__u64)BPF_CORE_READ(number, ns);
	/* A failure ends the loop early; the index past the last CPU ends it otherwise. */
	return config.has_timer &&
	       bpf_loop(config.cpu_count + 1, prepare_timer, NULL, 0) != config.cpu_count + 1;
}

SEC("tp_btf/sched_process_fork")
int pg_fork(__u64 *ctx)
{
	const __u32 parent = pid_of((struct task_struct *)ctx[0]);
	const __u32 child = pid_of((struct task_struct *)ctx[1]);
	struct pg_cpu *cpu = this_cpu();

	if (config.target == PG_TARGET_PIDS && parent != child && LOOKUP(pg_targets, parent) &&
	    bpf_map_update_elem(&pg_targets, &child, &parent, BPF_ANY) && cpu)
		COUNT(cpu, processes_lost);
	announce_fork(ctx, parent, (struct task_struct *)ctx[1]);
	return 0;
}

static __always_inline void bury(void *ctx, __u32 key)
{
	struct pg_thread *thread = thread_find(key);
	struct pg_cpu *cpu = this_cpu();

	if (!thread || !cpu)
		return;
	window_end_own(ctx, cpu, thread, bpf_ktime_get_ns(), PG_END_EXIT);
	thread_delete(cpu, key);
}

SEC("tp_btf/sched_process_exit")
int pg_exit(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[0];
	struct pg_thread *thread = thread_find(task->pid);

	if (thread)
		check_frame(&thread->call, task, true);
	bury(ctx, task->pid);
	if (config.target == PG_TARGET_PIDS && !task->signal->live.counter) {
		const __u32 pid = pid_of(task);

		bpf_map_delete_elem(&pg_targets, &pid);
	}
	return 0;
}

/* A thread other than the leader takes the leader's id, and nothing else would free its own. */
SEC("tp_btf/sched_process_exec")
int pg_exec(__u64 *ctx)
{
	const __u32 old_id = ctx[1];

	if (config.user_probes || old_id != (__u32)((struct task_struct *)ctx[0])->pid)
		bury(ctx, old_id);
	announce_exec(ctx, (struct task_struct *)ctx[0]);
	return 0;
}
