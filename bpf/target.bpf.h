/*
 * Who is in the target, and under which ids. The tracker is told of each process that comes in,
 * since the kernel's own records do not say.
 */
#pragma once

#include "cgroup_pattern.bpf.h"
#include "runtime/processes.bpf.h"

struct pg_tracking tracking;
/* Set for each pid that pg_targets has held, from the arming on. Pids share cells. */
__u8 pid_cells[PG_PID_CELLS];

DEFINE_MAP(pg_targets, HASH, __u32, __u32, 1, 0);
DEFINE_MAP(pg_cgroup, CGROUP_ARRAY, __u32, __u32, 1, 0);
/* The tracker's ring of CPU C is at C, and the event that wakes it at cpu_count + C. */
DEFINE_MAP(pg_tracker, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (struct upid *)((char *)pid + bpf_core_field_offset(pid->numbers) +
			       (__u64)level * bpf_core_type_size(struct upid));
}

static __always_inline void adopt_pid_namespace(struct task_struct *loader)
{
	struct pid *pid = BPF_CORE_READ(loader, thread_pid);
	const __u32 level = BPF_CORE_READ(pid, level);
	struct upid *number = upid_at(pid, level);

	shared.namespace_level = level;
	shared.pid_namespace = (__u64)BPF_CORE_READ(number, ns);
}

/* The id in the loader's pid namespace, or 0 outside it. */
__noinline __u32 pg_visible_id(__u64 address)
{
	struct pid *pid = (struct pid *)address;
	const __u32 level = shared.namespace_level;
	struct upid *number = upid_at(pid, level);

	if (BPF_CORE_READ(pid, level) < level ||
	    (__u64)BPF_CORE_READ(number, ns) != shared.pid_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

static __always_inline __u32 pid_of(struct task_struct *task)
{
	if (!config.in_pid_namespace)
		return task->tgid;
	return pg_visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 tid_of(struct task_struct *task)
{
	if (!config.in_pid_namespace)
		return task->pid;
	return pg_visible_id((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline void describe_task(struct pg_task *out, struct task_struct *task)
{
	out->pid = pid_of(task);
	out->tid = tid_of(task);
	__builtin_memcpy(out->comm, task->comm, sizeof(out->comm));
}

/* Whether it is sure without a lookup that PID is not in the target. */
static __always_inline bool is_bystander(__u32 pid)
{
	return config.target == PG_TARGET_PIDS && !pid_cells[pid % PG_PID_CELLS];
}

static __always_inline bool current_in_target(__u32 pid)
{
	if (pid == config.self_pid || (config.in_pid_namespace && !pid))
		return false;
	if (config.target == PG_TARGET_PIDS)
		return LOOKUP(pg_targets, pid);
	if (config.cgroup_pattern_blocks)
		return is_matched_cgroup(bpf_get_current_task_btf()->cgroups->dfl_cgrp->kn->id);
	if (config.target == PG_TARGET_CGROUP)
		return bpf_current_task_under_cgroup(&pg_cgroup, 0) == 1;
	return true;
}

__noinline bool pg_in_target_cgroup(__u64 task)
{
	struct cgroup_subsys_state *state =
		&BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp)->self;

	if (config.cgroup_pattern_blocks)
		return is_matched_cgroup(BPF_CORE_READ(state, cgroup, kn, id));
	for (int depth = 0; state && depth < MAX_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(state, cgroup, kn, id) == tracking.cgroup_id)
			return true;
		state = BPF_CORE_READ(state, parent);
	}
	return false;
}

static __always_inline bool is_in_target_cgroup(struct task_struct *task)
{
	return pg_in_target_cgroup(address_of(task));
}

/* PID is its process's. An idle task is nobody's. */
static __always_inline bool is_member(__u32 pid, __u64 task)
{
	if (!pid || pid == config.self_pid)
		return false;
	if (config.target == PG_TARGET_PIDS)
		return LOOKUP(pg_targets, pid);
	return config.target != PG_TARGET_CGROUP || pg_in_target_cgroup(task);
}

static __always_inline bool task_in_target(struct task_struct *task)
{
	return is_member(pid_of(task), config.target == PG_TARGET_CGROUP ? address_of(task) : 0);
}

__noinline bool pg_task_in_target(__u64 address)
{
	struct task_struct *task = (struct task_struct *)address;

	return is_member(config.in_pid_namespace ? pg_visible_id((__u64)BPF_CORE_READ(
							   task, group_leader, thread_pid))
						 : (__u32)BPF_CORE_READ(task, tgid),
			 address);
}

/* A process has left the target by the time that it wakes its parent. */
static __always_inline bool was_in_target(struct task_struct *task)
{
	return task_in_target(task) ||
	       (config.target == PG_TARGET_PIDS && task->flags & PF_EXITING &&
		pg_task_in_target((__u64)BPF_CORE_READ(task, real_parent)));
}

static __always_inline void wake_tracker(void *ctx)
{
	__u32 nothing = 0;

	bpf_perf_event_output(ctx, &pg_tracker, config.cpu_count + bpf_get_smp_processor_id(),
			      &nothing, sizeof(nothing));
}

/* If it does not fit, the kernel says so in the ring. */
static __always_inline void send_arrival(void *ctx, __u32 pid, __u32 parent)
{
	struct pg_arrival arrival = {tracking.rule, pid, parent};

	bpf_perf_event_output(ctx, &pg_tracker, BPF_F_CURRENT_CPU, &arrival, sizeof(arrival));
	if (tracking.wakes_tracker)
		wake_tracker(ctx);
}

static __always_inline void target_exec(void *ctx, struct task_struct *task)
{
	const __u32 pid = pid_of(task);

	runtime_forget(pid);
	if (current_in_target(pid) &&
	    (tracking.wakes_tracker || config.awaits_programs || runtime_starts_quickly(task)))
		wake_tracker(ctx);
}

static __always_inline void target_exit(struct task_struct *task)
{
	if (task->signal->live.counter)
		return;

	const __u32 pid = pid_of(task);

	runtime_forget(pid);
	if (config.target == PG_TARGET_PIDS)
		bpf_map_delete_elem(&pg_targets, &pid);
}

/* A child can be born into another cgroup. */
static __always_inline void target_fork(void *ctx, struct task_struct *task)
{
	const __u32 parent = pid_of(bpf_get_current_task_btf());
	const __u32 child = pid_of(task);
	struct pg_cpu *cpu = this_cpu();

	if (child == parent)
		return;
	runtime_inherit(child, parent);
	if (config.target == PG_TARGET_PIDS && LOOKUP(pg_targets, parent)) {
		pid_cells[child % PG_PID_CELLS] = 1;
		if (bpf_map_update_elem(&pg_targets, &child, &parent, BPF_ANY) && cpu)
			COUNT(cpu, processes_lost);
	}

	const bool from_member = current_in_target(parent);

	if (config.target == PG_TARGET_CGROUP ? is_in_target_cgroup(task) : from_member)
		send_arrival(ctx, child, from_member ? parent : 0);
}

SEC("tp_btf/cgroup_attach_task")
int pg_moved(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[2];

	if (!is_in_target_cgroup(task))
		return 0;
	send_arrival(ctx, pid_of(task), 0);
	if (config.awaits_programs)
		wake_tracker(ctx);
	return 0;
}
