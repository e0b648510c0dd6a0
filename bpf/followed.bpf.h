/*
 * The target's threads, as following sees them. Their switches and wake-ups are noted while it is
 * on, and always if the rule's windows have no thread. For a wait that began unnoted, the
 * scheduler's own times stand in.
 */
#pragma once

#include "following.bpf.h"
#include "quota.bpf.h"
#include "resource/resource.bpf.h"
#include "scheduler_times.bpf.h"
#include "syscalls.bpf.h"
#include "transfer.bpf.h"

#define NOTED_SIZE 8192
#define MIXED_SITES (~0U)

/* How much of a wait is sent. */
enum pg_report {
	PG_REPORT_NOTHING, /* but its share of a sum */
	PG_REPORT_TIMES,
	PG_REPORT_STACK,
};

struct pg_last_mark {
	__u64 time; /* 0 once it has been sent */
	__u64 token;
	enum pg_mark_kind kind;
};

struct pg_followed {
	/* Twice the thread's switches, and one if it runs: tells whether the rest is current. */
	__u64 stamp;
	__u64 runtime;	/* the scheduler's count, as of the stamp */
	__u64 sleeps;	/* likewise */
	__u64 ran_from; /* its last switch-in, or 0 */
	__u64 left_at;
	__u64 woken_at;
	__u64 late_at; /* of the window without a thread that it works for, or PG_NEVER */
	__u8 report;   /* an enum pg_report */
	__u8 asleep;
	__u8 partial;
	__u8 knows_waker;
	__u8 waker_in_target;
	__u8 may_be_throttled;
	__u32 state; /* in which it sleeps */
	__u32 site;
	__u32 unsent_site; /* the one at which all long unsent waits were, or 0, or MIXED_SITES */
	struct pg_unsent unsent;

	/* A wait that is only summed touches none of these, which spares the cache. */
	__u64 reported_until;
	struct pg_task waker;
	__u64 waker_ran_from;
	struct pg_ending ending;
	struct pg_throttling throttling;
	struct pg_last_mark last_mark;
	__u64 send_from; /* since when it has slept only in sends to that descriptor, or 0 */
	int send_descriptor;
	__u64 described_at; /* by a sweep */
};

DEFINE_MAP(pg_followed, HASH, __u32, struct pg_followed, 1, 0);

/* As `watched`, for a rule whose windows have no thread. */
__u32 noted[NOTED_SIZE];

static const struct pg_followed blank_followed = {.stamp = PG_NEVER, .late_at = PG_NEVER};

/* Whether the thread may have an entry that is kept up while following is off. */
static __always_inline bool is_noted(__u32 tid)
{
	return config.threadless && noted[tid % NOTED_SIZE];
}

static __always_inline struct pg_followed *followed_find(__u32 tid)
{
	return tid && (!config.threadless || is_noted(tid)) ? LOOKUP(pg_followed, tid) : NULL;
}

__noinline int pg_add_followed(__u32 tid)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !begin_map_change(cpu))
		return 0;
	if (!bpf_map_update_elem(&pg_followed, &tid, &blank_followed, BPF_NOEXIST))
		__sync_fetch_and_add(&noted[tid % NOTED_SIZE], 1);
	end_map_change(cpu);
	return 0;
}

/* TASK is in the target. Nothing would delete the entry of one that is past pg_exit. */
static __always_inline struct pg_followed *followed_create(struct task_struct *task)
{
	const __u32 tid = task->pid;

	if (task->flags & PF_EXITING)
		return NULL;
	pg_add_followed(tid);
	return LOOKUP(pg_followed, tid);
}

static __always_inline void followed_delete(struct pg_cpu *cpu, __u32 tid)
{
	if (!noted[tid % NOTED_SIZE] || !begin_map_change(cpu))
		return;
	if (!bpf_map_delete_elem(&pg_followed, &tid))
		__sync_fetch_and_add(&noted[tid % NOTED_SIZE], -1);
	end_map_change(cpu);
}

/* FOLLOWED is the entry that TASK has, or NULL. */
static __noinline struct pg_followed *followed_if_in_target(struct task_struct *task,
							    struct pg_followed *followed)
{
	if (!task_in_target(task))
		return NULL;
	if (!followed)
		followed = followed_create(task);
	if (!followed && is_following() && !(task->flags & PF_EXITING)) {
		struct pg_cpu *cpu = this_cpu();

		if (cpu)
			COUNT(cpu, waits_lost);
		note_gap(0, bpf_ktime_get_ns());
	}
	return followed;
}

/* The entry of any task. One in the target gets one if MAY_CREATE. */
static __always_inline struct pg_followed *followed_of(struct task_struct *task, bool may_create)
{
	struct pg_followed *followed = followed_find(task->pid);

	/* A thread can leave a cgroup. */
	if (!may_create || (followed && config.target != PG_TARGET_CGROUP))
		return followed;
	return followed_if_in_target(task, followed);
}

static __always_inline __u64 switches_of(struct task_struct *task)
{
	return task->nvcsw + task->nivcsw;
}

static __always_inline void stamp(struct pg_followed *followed, struct task_struct *task,
				  bool is_running)
{
	followed->stamp = 2 * switches_of(task) + is_running;
	followed->runtime = task->se.sum_exec_runtime;
	followed->sleeps = task->nvcsw;
}

/*
 * What was noted of TASK is out of date, up to the time UNTIL, at which it may have gone ASLEEP.
 * Now and then the kernel does not report a switch. If following was on, the time in which the
 * thread did not run is then told as a sum.
 */
static __noinline int catch_up(struct pg_followed *followed, struct task_struct *task, bool asleep,
			       __u64 until)
{
	const bool was_running = followed->stamp & 1;
	const __u64 from = was_running ? followed->ran_from : followed->left_at;
	const __u64 ran = task->se.sum_exec_runtime - followed->runtime;

	followed->ran_from = last_arrival(task, until);
	if (!is_following() || from < shared.following.since) {
		followed->reported_until = followed->ran_from;
		followed->unsent = (struct pg_unsent){};
		followed->unsent_site = 0;
		return 0;
	}

	const __u64 waited = until - earlier(from + ran, until);

	if (task->nvcsw > followed->sleeps + asleep || (!was_running && followed->asleep))
		followed->unsent.blocked_ns += waited;
	else
		followed->unsent.runnable_ns += waited;
	followed->unsent.count++;
	followed->unsent_site = MIXED_SITES;
	count_unreported();
	return 0;
}

/* The current thread's entry, for a source whose windows have no thread. It is in the target. */
static __always_inline struct pg_followed *followed_current(__u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pg_followed *followed = followed_find(task->pid) ?: followed_create(task);

	if (followed && followed->stamp != 2 * switches_of(task) + 1) {
		catch_up(followed, task, false, now);
		followed->left_at = 0;
		followed->woken_at = 0;
		stamp(followed, task, true);
	}
	return followed;
}

static __always_inline void begin_wait(struct pg_followed *followed, struct task_struct *task,
				       bool asleep, __u64 time)
{
	stamp(followed, task, false);
	followed->left_at = time;
	followed->asleep = asleep;
	followed->state = task->__state;
	followed->partial = 0;
	followed->report = PG_REPORT_NOTHING;
	followed->knows_waker = 0;
	followed->may_be_throttled = 0;
}

static __always_inline bool is_noted_as_waiting(const struct pg_followed *followed,
						struct task_struct *task)
{
	return followed->stamp == 2 * switches_of(task);
}

/* A send's hook runs as it returns, and cannot see how long it waited for room. A disk is no room.
 */
static __always_inline void note_send_sleep(struct pg_followed *followed, struct task_struct *task,
					    __u64 now)
{
	const int descriptor = descriptor_sent_to(task);

	if (descriptor < 0 || descriptor != followed->send_descriptor)
		followed->send_from = 0;
	followed->send_descriptor = descriptor;
	if (descriptor >= 0 && !followed->send_from && task->__state & TASK_INTERRUPTIBLE)
		followed->send_from = now;
}

static __always_inline void followed_switch_out(struct pg_followed *followed,
						struct task_struct *task, bool asleep, __u64 now)
{
	if (followed->stamp != 2 * switches_of(task) - 1)
		catch_up(followed, task, asleep, now);
	begin_wait(followed, task, asleep, now);
	if (asleep && config.request_capacity)
		note_send_sleep(followed, task, now);
	if (asleep)
		return;
	throttling_begin(&followed->throttling, task, now);
	followed->may_be_throttled = 1;
}

/* While FOLLOWING is on, its wait has been sent or summed. */
static __always_inline void followed_switch_in(struct pg_followed *followed,
					       struct task_struct *task, bool following, __u64 now)
{
	if (!following) {
		if (!is_noted_as_waiting(followed, task))
			followed->woken_at = 0;
		followed->unsent = (struct pg_unsent){};
		followed->unsent_site = 0;
		followed->reported_until = now;
	}
	followed->ran_from = now;
	stamp(followed, task, true);
}

/* TASK went to sleep unnoted. The scheduler last charged it then, by a clock that omits steal. */
static __noinline int adopt_sleeper(struct pg_followed *followed, struct task_struct *task,
				    __u64 now)
{
	__u64 left_at = 0;

	if (has_scheduler_times() && task->se.exec_start) {
		struct rq *queue = task->se.cfs_rq->rq;

		left_at =
			from_scheduler(task->se.exec_start + queue->clock - queue->clock_task, now);
	}
	left_at = left_at ?: is_following() ? shared.following.since : now;
	catch_up(followed, task, true, left_at);
	begin_wait(followed, task, true, left_at);
	return 0;
}

/* TASK became runnable unnoted. If it had slept, neither that nor its waker is known. */
static __noinline int adopt_runnable(struct pg_followed *followed, struct task_struct *task,
				     __u64 now)
{
	const __u64 queued = queued_at(task, now);

	catch_up(followed, task, false, queued);
	if (!followed->unsent.count) {
		followed->ran_from = 0;
		followed->reported_until = 0;
	}
	begin_wait(followed, task, false, queued);
	followed->partial = 1;
	return 0;
}

/* The current task, or an interrupt on it, is waking the thread. WAKER is that task's entry. */
static __always_inline void followed_wake(struct pg_followed *followed,
					  const struct pg_followed *waker, struct task_struct *task,
					  bool by_interrupt, __u64 now)
{
	struct task_struct *current = bpf_get_current_task_btf();

	followed->woken_at = now;
	followed->knows_waker = 1;
	describe_task(&followed->waker, current);
	followed->waker_ran_from = waker && waker->stamp == 2 * switches_of(current) + 1
					   ? waker->ran_from
					   : last_arrival(current, now);
	followed->waker_in_target = waker || (is_following() && was_in_target(current));
	followed->ending = (struct pg_ending){SOME_FILE, task->__state, by_interrupt,
					      has_signal(task), current->flags & PF_EXITING};
}

/* Its times, but for throttling. */
static __always_inline void measure_wait(const struct pg_followed *followed, struct pg_wait *wait,
					 __u64 now)
{
	const __u64 start = earlier(followed->left_at, now);
	__u64 woken = followed->woken_at;

	if (!followed->asleep || woken < start)
		woken = followed->asleep ? now : start;
	woken = earlier(woken, now);
	wait->start = start;
	wait->blocked_ns = woken - start;
	wait->runnable_ns = now - woken;
	wait->count = 1;
	wait->throttled_ns = 0;
}

static __always_inline bool was_woken(const struct pg_followed *followed)
{
	return followed->asleep && followed->woken_at >= followed->left_at;
}

/* TASK is runnable, or about to run. It may have slept, or been woken, unnoted. */
static __always_inline void note_runnable(struct pg_followed *followed, struct task_struct *task,
					  __u64 now)
{
	if (!is_noted_as_waiting(followed, task))
		adopt_runnable(followed, task, now);
	if (!followed->asleep || was_woken(followed))
		return;
	followed->woken_at = later(queued_at(task, now), followed->left_at);
	followed->waker = (struct pg_task){};
	if (followed->left_at >= shared.following.since &&
	    followed->woken_at - followed->left_at >= config.brief_wait_ns)
		count_unreported();
}
