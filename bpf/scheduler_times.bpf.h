/*
 * The scheduler's own record of a task's times. It stands in for a switch or a wake-up that no
 * program saw: one that came before following began, or one that the kernel did not report.
 */
#pragma once

#include "maps.bpf.h"

/* The two clocks drift apart by microseconds in this time. */
#define CLOCK_OFFSET_LIFETIME_NS 50000000

static __always_inline bool has_scheduler_times(void)
{
	return bpf_core_field_exists(struct sched_entity, cfs_rq) &&
	       bpf_core_field_exists(struct task_struct, sched_info.last_arrival);
}

/* TASK is leaving this CPU, whose clock the scheduler has just read. The least delay wins. */
static __always_inline void note_clock_offset(struct task_struct *task, __u64 now)
{
	struct pg_following *following = &shared.following;

	if (!has_scheduler_times())
		return;

	const __s64 offset = now - task->se.cfs_rq->rq->clock;

	if (offset >= following->clock_offset &&
	    now < following->clock_read_at + CLOCK_OFFSET_LIFETIME_NS)
		return;
	following->clock_offset = offset;
	following->clock_read_at = now;
}

/* A time of the scheduler's by our clock, or 0. */
static __always_inline __u64 from_scheduler(__u64 time, __u64 now)
{
	return time && shared.following.clock_read_at
		       ? earlier(time + shared.following.clock_offset, now)
		       : 0;
}

/* When TASK last came on a CPU, or 0. */
static __always_inline __u64 last_arrival(struct task_struct *task, __u64 now)
{
	return has_scheduler_times() ? from_scheduler(task->sched_info.last_arrival, now) : 0;
}

/* Since when TASK has been waiting for its present CPU; NOW if it is not. */
static __always_inline __u64 queued_at(struct task_struct *task, __u64 now)
{
	return (has_scheduler_times() ? from_scheduler(task->sched_info.last_queued, now) : 0)
		       ?: now;
}

/* All that TASK has waited for CPUs, but for the time since queued_at(). */
static __always_inline __u64 run_delay(struct task_struct *task)
{
	return has_scheduler_times() ? task->sched_info.run_delay : 0;
}

static __always_inline void count_unreported(void)
{
	struct pg_cpu *cpu = this_cpu();

	if (cpu)
		COUNT(cpu, switches_unreported);
}
