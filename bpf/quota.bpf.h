/*
 * How much of a wait for a CPU was a cgroup's quota's doing. The scheduler has no tracepoint for
 * that, but keeps the time for which each group's queue on each CPU has been throttled.
 */
#pragma once

#include "resource/paths.bpf.h"
#include "table.bpf.h"

static __always_inline bool has_quotas(void)
{
	return bpf_core_field_exists(struct cfs_rq, throttle_count);
}

/* From 6.18 a task runs on until it is about to return to user code, and is throttled there. */
static __always_inline bool throttles_tasks(void)
{
	return bpf_core_field_exists(struct task_struct, throttled);
}

/* The group that has throttled GROUP, or that did so last: itself, or one above it. */
__noinline __u64 pg_throttling_group(__u64 group)
{
	struct sched_entity *entity = (struct sched_entity *)group;

	if (!has_quotas())
		return 0;

	const bool still_is = BPF_CORE_READ(entity, my_q, throttle_count);
	const __u64 began = BPF_CORE_READ(entity, my_q, throttled_clock_pelt);
	__u64 found = 0;

	/* Throttling a group marks every queue below it, all with the same time. */
	for (int depth = 0; depth < MAX_CGROUP_DEPTH && entity; depth++) {
		struct cfs_rq *queue = BPF_CORE_READ(entity, my_q);

		if (still_is ? !BPF_CORE_READ(queue, throttle_count)
			     : BPF_CORE_READ(queue, throttled_clock_pelt) != began)
			break;
		found = (__u64)BPF_CORE_READ(queue, tg);
		entity = BPF_CORE_READ(entity, parent);
	}
	return found;
}

/* Since when the queue of GROUP, which is throttled, has been so; by the scheduler's clock. */
static __always_inline __u64 throttled_since(struct sched_entity *group)
{
	struct cfs_rq *queue = BPF_CORE_READ(group, my_q);

	if (bpf_core_field_exists(queue->throttled_clock_self))
		return BPF_CORE_READ(queue, throttled_clock_self);

	/* Before 6.6 it is noted only by the clock that tracks load, which lags by a known amount.
	 */
	struct rq *cpu = BPF_CORE_READ(queue, rq);

	return BPF_CORE_READ(queue, throttled_clock_pelt) + BPF_CORE_READ(cpu, lost_idle_time) +
	       BPF_CORE_READ(cpu, clock) - BPF_CORE_READ(cpu, clock_pelt);
}

/* The total for the queue that THROTTLING follows, up to NOW. */
static __noinline __u64 read_throttled(struct pg_throttling *throttling, __u64 now)
{
	struct sched_entity *group = (struct sched_entity *)throttling->group;
	struct cfs_rq *queue = BPF_CORE_READ(group, my_q);
	const __u64 past = bpf_core_field_exists(queue->throttled_clock_self_time)
				   ? BPF_CORE_READ(queue, throttled_clock_self_time)
				   : BPF_CORE_READ(queue, throttled_clock_pelt_time);

	if (!BPF_CORE_READ(queue, throttle_count))
		return past;
	throttling->by = pg_throttling_group(throttling->group);

	const __u64 since = throttled_since(group);

	return since ? past + later(now - throttling->clock_offset, since) - since : past;
}

/* The thread is runnable from NOW, in the queue that THROTTLING follows. */
static __always_inline void throttling_restart(struct pg_throttling *throttling, __u64 now)
{
	if (!has_quotas() || !throttling->group)
		return;
	throttling->ns = 0;
	throttling->by = 0;
	throttling->reading = read_throttled(throttling, now);
	throttling->from_the_start = throttling->by;
}

/* TASK is leaving this CPU. */
static __always_inline void throttling_begin(struct pg_throttling *throttling,
					     struct task_struct *task, __u64 now)
{
	throttling->group = 0;
	if (!has_quotas() || task->prio < MAX_RT_PRIO || (throttles_tasks() && !task->throttled))
		return;
	throttling->group = (__u64)task->se.parent;
	/* A CPU's own clock is fresh only at such a moment. */
	throttling->clock_offset = now - task->se.cfs_rq->rq->clock;
	throttling_restart(throttling, now);
}

/* TASK, whose switch was not followed in this way, is being woken. Returns whether it is now. */
static __always_inline bool throttling_wake(struct pg_throttling *throttling,
					    struct task_struct *task, __u64 now)
{
	if (!has_quotas() || throttles_tasks() || task->prio < MAX_RT_PRIO)
		return false;
	throttling->group = (__u64)task->se.parent;
	throttling->clock_offset = shared.following.clock_offset;
	throttling_restart(throttling, now);
	return true;
}

static __always_inline void throttling_advance(struct pg_throttling *throttling, __u64 now)
{
	const __u64 reading = read_throttled(throttling, now);

	if (reading <= throttling->reading)
		return;
	throttling->ns += reading - throttling->reading;
	throttling->reading = reading;
	if (!throttling->by)
		throttling->by = pg_throttling_group(throttling->group);
}

/* TASK, off the CPU, is moving to the queue of another. A throttled task never does that. */
static __always_inline void throttling_move(struct pg_throttling *throttling,
					    struct task_struct *task, __u32 cpu, __u64 now)
{
	if (!has_quotas() || throttles_tasks() || !throttling->group)
		return;
	throttling_advance(throttling, now);

	struct sched_entity **groups = BPF_CORE_READ(task, sched_task_group, se);

	bpf_probe_read_kernel(&throttling->group, sizeof(throttling->group), &groups[cpu]);
	throttling->reading = read_throttled(throttling, now);
}

/* Fills in the throttled part of WAIT, which is over at NOW, or of no more interest. */
static __noinline int account_throttling(struct pg_throttling *throttling, struct pg_wait *wait,
					 __u64 now)
{
	wait->throttled_ns = 0;
	if (!has_quotas() || !throttling->group || wait->runnable_ns < config.brief_wait_ns)
		return 0;
	throttling_advance(throttling, now);
	if (!throttling->ns)
		return 0;
	wait->throttled_by = throttling->by;
	/* What little is left is the time that it takes to get going again. */
	wait->throttled_ns = throttling->ns + config.brief_wait_ns < wait->runnable_ns
				     ? throttling->ns
				     : wait->runnable_ns;
	return 0;
}

static __always_inline void describe_quota(struct pg_quota *quota, __u64 task_group)
{
	struct task_group *group = (struct task_group *)task_group;

	if (!has_quotas())
		return;
	quota->quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
	quota->period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
	pg_name_cgroup(&quota->cgroup, (__u64)BPF_CORE_READ(group, css.cgroup));
}
