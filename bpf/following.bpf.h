/* When following is on: from the moment that a window is late, until none is. */
#pragma once

#include "lateness.bpf.h"
#include "pacer.bpf.h"
#include "target.bpf.h"

/* A late window that waits again and again must not turn it on and off each time. */
#define FOLLOWING_LINGER_NS 1000000

static __always_inline bool is_following(void)
{
	return shared.following.on;
}

/* A record of what happened between FROM and NOW is lost. The loader takes the note. */
static __always_inline void note_gap(__u64 from, __u64 now)
{
	struct pg_following *following = &shared.following;

	following->lost_until = now;
	from = later(from, following->since);
	if (!following->lost_from || from < following->lost_from)
		__sync_lock_test_and_set(&following->lost_from, from);
}

/* Notes how another CPU can find who runs on this one, which TASK does. */
static __always_inline void note_run_queue(struct pg_cpu *cpu, struct task_struct *task)
{
	if (!cpu->run_queue && bpf_core_field_exists(task->se.cfs_rq))
		cpu->run_queue = (__u64)BPF_CORE_READ(task, se.cfs_rq, rq);
}

/* A CPU that has not been seen yet must look for itself. */
static long enlist_cpu(__u32 index, bool *others)
{
	struct pg_cpu *cpu = LOOKUP(pg_cpus, index);
	struct rq *queue = cpu ? (struct rq *)cpu->run_queue : NULL;

	if (!cpu || !cpu->has_events ||
	    (queue && !pg_task_in_target((__u64)BPF_CORE_READ(queue, curr))))
		return 0;
	cpu->follows = PG_FOLLOWS_SPARSELY;
	*others |= index != bpf_get_smp_processor_id();
	return 0;
}

/* Returns whether another CPU runs a thread of the target. */
__noinline bool pg_enlist_cpus(void)
{
	bool others = false;

	bpf_loop(config.cpu_count, enlist_cpu, &others, 0);
	return others;
}

/* No program can start another CPU's timer, so the pacer's thread does. */
static __noinline int turn_following(void *ctx, bool on, __u64 now)
{
	struct pg_following *following = &shared.following;
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || __sync_lock_test_and_set(&following->is_turning, 1))
		return 0;
	if (following->on != on) {
		if (on)
			following->since = now;

		struct pg_following_record record = {PG_RECORD_FOLLOWING, 0, following->since,
						     on ? PG_NEVER : now};

		if (following->untold_from)
			note_gap(following->untold_from, now);
		if (!bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &record,
					   sizeof(record))) {
			following->untold_from = 0;
		} else {
			COUNT(cpu, waits_lost);
			following->untold_from = following->untold_from ?: now;
		}
		__sync_lock_test_and_set(&following->on, on);
		if (on && config.pacer != PG_PACER_ALWAYS && pg_enlist_cpus())
			wake_pacer(ctx, now);
	}
	following->is_turning = 0;
	return 0;
}

/* Sampling thins out as the newest late window ages. */
static __always_inline void widen_stride(__u64 now)
{
	struct pg_following *following = &shared.following;
	const __u64 stride = following->stride;

	following->stride_doubles_at =
		2 * stride < PG_MAX_STRIDE ? now + stride * stride_step() : PG_NEVER;
	following->stride = earlier(2 * stride, PG_MAX_STRIDE);
}

/* A thread's own window is sampled without following, so there that is the first thing to shed. */
static __always_inline bool may_follow(void)
{
	const struct pg_enabler *enabler = LOOKUP(pg_enabler, 0);

	return enabler && enabler->mode == PG_AUTO &&
	       shared.budget < (config.threadless ? PG_BUDGET_EXHAUSTED : PG_BUDGET_SHED);
}

/* Whether following is on, after turning it on or off if that is due. */
static __always_inline bool following_now(void *ctx, __u64 now)
{
	const struct pg_following *following = &shared.following;

	if (now >= following->review_at)
		pg_review_lateness(now);
	if (!following->on && following->late <= 0)
		return false;
	if (now >= following->stride_doubles_at)
		widen_stride(now);

	const bool on = may_follow() && (following->late > 0 ||
					 now < following->needed_until + FOLLOWING_LINGER_NS);

	if (on != following->on)
		turn_following(ctx, on, now);
	return following->on;
}

/* As pace_now(), for windows without a thread. Mostly the timer is due early enough as it is. */
static __always_inline bool pace_if_needed(void *ctx, struct pg_cpu *cpu, __u64 now)
{
	if (config.pacer == PG_PACER_TIMER && config.scope == PG_SCOPE_THREAD && !cpu->follows &&
	    !cpu->alarm_is_unset && cpu->timer_due > now)
		return false;
	cpu->alarm_is_unset = 0;
	barrier();
	return pace_now(ctx, cpu, now);
}

/*
 * For a program that may start a timer, after following_expect(). While fast windows follow each
 * other, the alarm is moved on before it rings.
 */
static __always_inline void pace_alarm(void *ctx, struct pg_cpu *cpu, __u64 now)
{
	const __u64 gap = now - cpu->alarm_asked_at;

	cpu->alarm_asked_at = now;
	/* The next gap may be longer, but each move reprograms the clock. */
	if (!pace_if_needed(ctx, cpu, now) && config.pacer == PG_PACER_TIMER)
		postpone_timer(cpu, now, later(gap, earlier(4 * gap, rule_after() / 6)));
}

/* The pacer's thread runs it when a window may have become late, if no timer watches for that. */
SEC("raw_tp")
int pg_review(void *ctx)
{
	following_now(ctx, bpf_ktime_get_ns());
	return 0;
}
