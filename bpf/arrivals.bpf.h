/* Tells the tracker who comes into the target, since the kernel's own records do not say. */
#pragma once

#include "threads.bpf.h"

struct pg_tracking tracking;

/* The tracker's ring of CPU C is at C, and its bell at cpu_count + C. */
DEFINE_MAP(pg_tracker, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);

static __always_inline void ring_tracker(void *ctx)
{
	__u32 nothing = 0;

	if (tracking.wakes_tracker)
		bpf_perf_event_output(ctx, &pg_tracker,
				      config.cpu_count + bpf_get_smp_processor_id(), &nothing,
				      sizeof(nothing));
}

/* If it does not fit, the kernel says so in the ring. */
static __always_inline void send_arrival(void *ctx, __u32 pid, __u32 parent)
{
	struct pg_arrival arrival = {tracking.rule, pid, parent};

	bpf_perf_event_output(ctx, &pg_tracker, BPF_F_CURRENT_CPU, &arrival, sizeof(arrival));
	ring_tracker(ctx);
}

static __always_inline bool is_in_target_cgroup(struct task_struct *task)
{
	struct cgroup_subsys_state *state = BPF_CORE_READ(task, cgroups, dfl_cgrp, self.parent);

	if (BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id) == tracking.cgroup_id)
		return true;
	for (int depth = 0; state && depth < MAX_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(state, cgroup, kn, id) == tracking.cgroup_id)
			return true;
		state = BPF_CORE_READ(state, parent);
	}
	return false;
}

/* In the parent, before the child runs. A child can be born into another cgroup. */
static __always_inline void announce_fork(void *ctx, __u32 parent, struct task_struct *child)
{
	const __u32 pid = pid_of(child);

	if (pid == parent)
		return;

	const bool from_member = current_in_target(parent);

	if (config.target == PG_TARGET_CGROUP ? is_in_target_cgroup(child) : from_member)
		send_arrival(ctx, pid, from_member ? parent : 0);
}

static __always_inline void announce_exec(void *ctx, struct task_struct *task)
{
	if (tracking.wakes_tracker && current_in_target(pid_of(task)))
		ring_tracker(ctx);
}

SEC("tp_btf/cgroup_attach_task")
int pg_moved(__u64 *ctx)
{
	struct task_struct *task = (struct task_struct *)ctx[2];

	if (is_in_target_cgroup(task))
		send_arrival(ctx, pid_of(task), 0);
	return 0;
}
