/*
 * Which waits are reported, a window's own or a followed thread's, and with what. One that proves
 * to matter gets its stack from an irq_work, which interrupts the thread just as it resumes.
 */
#pragma once

#include "sampler.bpf.h"
#include "thinning.bpf.h"

/* So many waits of a window that is sure to be slow have their own stack, however brief. */
#define FIRST_WAITS 8
#define LONG_TURN_NS 200000
#define IRQ_WORK_COMM 0x6b726f775f717269ULL /* "irq_work" */

static __always_inline bool deserves_stack(const struct pg_window *window, __u64 waited, __u64 now)
{
	return window->waits.brief_blocked_ns + window->waits.brief_runnable_ns + waited >=
		       config.brief_wait_ns ||
	       (window->waits.reported < FIRST_WAITS &&
		(window->baseline || now - window->start_ns >= rule_slower_than()));
}

/* WAIT is that of WINDOW, or, if that is NULL, only a followed thread's. */
static __always_inline void fill_wait(struct pg_moment *moment, struct pg_window *window,
				      const struct pg_wait *wait)
{
	description_of(moment)->kind = PG_RECORD_DESCRIBED;
	moment->kind = PG_RECORD_WAIT;
	moment->in_own_interrupt = 1;
	moment->token = window ? window->token : 0;
	moment->deadline = window ? window->deadline : 0;
	moment->wait = *wait;
	if (wait->throttled_ns)
		describe_quota(&moment->quota, wait->throttled_by);
	moment->wait.throttled_by = 0;
	description_of(moment)->wait.throttled_by = 0;
	if (window)
		window->has_records = 1;
}

static __always_inline void lose_wait(struct pg_cpu *cpu, const struct pg_description *description)
{
	COUNT(cpu, waits_lost);
	if (description->followed)
		note_gap(description->unsent.from ?: description->wait.start, bpf_ktime_get_ns());
}

/* The window whose wait is pending, if it has not been opened again since; or NULL. */
static __always_inline struct pg_window *waiters_window(const struct pg_cpu *cpu,
							const struct pg_moment *moment)
{
	struct pg_entry *entry = moment->token ? entry_find(cpu->waiter_works_for) : NULL;

	return entry && entry->window.token == moment->token ? &entry->window : NULL;
}

/* Sends the pending wait. Runs with interrupts off. */
static __always_inline void send_wait(void *ctx, struct pg_cpu *cpu, bool with_stack)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_WAIT);

	cpu->has_wait = 0;
	if (!scratch)
		return;

	struct pg_moment *moment = &scratch->moment;

	if (with_stack && !send_moment(ctx, moment, true))
		return;
	if (with_stack)
		COUNT(cpu, samples_lost);
	moment->uprobes.return_count = 0;

	const bool is_lost = bpf_perf_event_output(
		ctx, &pg_notes, BPF_F_CURRENT_CPU, &scratch->description,
		sizeof(scratch->description) +
			(is_throttled_wait(moment)
				 ? sizeof(*moment)
				 : __builtin_offsetof(struct pg_moment, returns)));
	struct pg_window *window = with_stack || is_lost ? waiters_window(cpu, moment) : NULL;

	if (is_lost)
		lose_wait(cpu, &scratch->description);
	if (window)
		window->lost_samples = 1;
}

static __noinline int send_wait_without_stack(void *ctx, struct pg_cpu *cpu)
{
	send_wait(ctx, cpu, false);
	return 0;
}

static __noinline int send_times(void *ctx, struct pg_cpu *cpu, struct pg_description *description)
{
	const __u64 size = clamp_size(__builtin_offsetof(struct pg_description, resource) +
					      resource_size(&description->resource),
				      sizeof(*description));

	description->kind = PG_RECORD_THREAD_WAIT;
	COUNT(cpu, followed_records);
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, description, size))
		lose_wait(cpu, description);
	return 0;
}

/* Brief waits are summed until they amount to a long one, and the last stands for them all. */
static __always_inline bool gather_brief(const struct pg_thread *thread, struct pg_window *window,
					 struct pg_wait *wait, __u64 now)
{
	struct pg_wait_tally *tally = &window->waits;
	const __u64 waited = wait->blocked_ns + wait->runnable_ns;
	const bool due = thread->wake_noted || deserves_stack(window, waited, now);

	if (waited >= config.brief_wait_ns)
		return true;
	tally->brief_blocked_ns += wait->blocked_ns;
	tally->brief_runnable_ns += wait->runnable_ns;
	tally->brief_count++;
	if (!due)
		return false;
	wait->blocked_ns = tally->brief_blocked_ns;
	wait->runnable_ns = tally->brief_runnable_ns;
	wait->count = tally->brief_count;
	tally->brief_blocked_ns = 0;
	tally->brief_runnable_ns = 0;
	tally->brief_count = 0;
	return true;
}

/* How long TASK has just run. The scheduler keeps this only for ordinary tasks. */
static __always_inline __u64 turn_of(struct task_struct *task)
{
	const __u64 turn = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;

	return turn >= LONG_TURN_NS && task->prio >= MAX_RT_PRIO && task->pid ? turn : 0;
}

static __always_inline void note_holder(struct pg_cpu *cpu, struct task_struct *task, __u64 turn,
					__u64 now)
{
	describe_task(&cpu->holder, task);
	cpu->holder_key = task->pid;
	cpu->held_from = now - turn;
	cpu->held_until = now;
}

/*
 * The task just before the waiter may have run only for an instant, after the true culprit. Nobody
 * answers for throttled time, and who held the CPU before that is not known. Returns its key.
 */
static __noinline __u32 name_holder(const struct pg_cpu *cpu, struct pg_wait *wait,
				    const struct pg_throttling *throttling,
				    struct task_struct *previous, __u64 now)
{
	const __u64 held_ns = wait->runnable_ns - wait->throttled_ns;
	const __u64 from = later(cpu->held_from, now - held_ns);

	if (wait->throttled_ns && (!held_ns || !throttling->from_the_start || !previous->pid)) {
		wait->holder = (struct pg_task){};
		return 0;
	}
	if (cpu->held_until > from && cpu->held_until - from >= now - cpu->held_until) {
		wait->holder = cpu->holder;
		return cpu->holder_key;
	}
	describe_task(&wait->holder, previous);
	return previous->pid;
}

/* A context switch, as it concerns the thread that comes. */
struct incoming {
	struct pg_cpu *cpu;
	struct task_struct *task;
	struct task_struct *previous;
	__u64 now;
};

/* Returns whether the wait is to be reported, which `cpu->wait` then describes. */
static __always_inline bool end_own_wait(const struct incoming *incoming, struct pg_entry *entry,
					 struct pg_window *window)
{
	struct pg_cpu *cpu = incoming->cpu;

	if (infer_wake(&entry->thread, window, incoming->task, incoming->now))
		COUNT(cpu, switches_unreported);
	if (!account_waiting(&entry->thread, window, incoming->now, false, &cpu->wait) ||
	    !gather_brief(&entry->thread, window, &cpu->wait, incoming->now))
		return false;
	name_holder(cpu, &cpu->wait, &entry->thread.throttling, incoming->previous, incoming->now);
	cpu->waiter_works_for = window->key;
	window->waits.reported++;
	return true;
}

/* Fills in what is known of a followed thread's wait, which ends now or is `unfinished`. */
__noinline int pg_describe_followed(struct pg_description *description,
				    struct pg_followed *followed, __u32 site, __u64 now)
{
	if (!description || !followed)
		return 0;

	const bool woken = was_woken(followed) && followed->knows_waker;

	description->followed = 1;
	description->site = site;
	description->by_interrupt = woken && followed->ending.by_interrupt;
	description->waker_in_target = woken && followed->waker_in_target;
	description->holder_in_target = 0;
	description->partial = followed->partial;
	description->waker = woken ? followed->waker : (struct pg_task){};
	description->waker_ran_from = woken ? followed->waker_ran_from : 0;
	description->wait.holder = (struct pg_task){};
	if (followed->may_be_throttled)
		account_throttling(&followed->throttling, &description->wait, now);
	if (!description->unfinished) {
		take_unsent(followed, &description->unsent, site, now);
		return 0;
	}
	description->unsent = followed->unsent;
	description->unsent.from = followed->reported_until;
	return 0;
}

/* Returns how much of the wait is to be sent. It has a stack anyway if it IS_OWN, a window's. */
static __noinline enum pg_report end_followed_wait(const struct incoming *incoming,
						   struct pg_followed *followed,
						   struct pg_description *description, bool is_own)
{
	struct pg_wait *wait = &description->wait;
	const __u64 now = incoming->now;

	const bool is_judged = is_noted_as_waiting(followed, incoming->task) &&
			       was_woken(followed) && followed->woken_at >= shared.following.since;

	note_runnable(followed, incoming->task, now);
	measure_wait(followed, wait, now);

	enum pg_report report = is_own ? PG_REPORT_STACK : followed->report;

	/* The wake-up has judged the sleep, but the wait for a CPU was still to come. */
	if (report != PG_REPORT_STACK && (!is_judged || wait->runnable_ns >= grain_ns()))
		report = later(report, pg_choose_report(followed, site_of(0, wait->runnable_ns),
							wait->blocked_ns + wait->runnable_ns, now));

	const __u32 site = is_judged ? followed->site : site_of(0, wait->runnable_ns);

	if (report == PG_REPORT_NOTHING) {
		leave_unsent(followed, wait, site);
		return report;
	}
	description->unfinished = 0;
	pg_describe_followed(description, followed, site, now);
	describe_task(&description->task, incoming->task);

	const __u32 holder =
		name_holder(incoming->cpu, wait, &followed->throttling, incoming->previous, now);

	description->holder_in_target = followed_find(holder) != NULL;
	return report;
}

/*
 * Under PREEMPT_RT a kernel thread finishes each irq_work, and preempts the waiter to do so. Taking
 * a stack for that wait would cause the next, perhaps for ever.
 */
static __always_inline bool made_way_for_irq_work(const struct incoming *incoming,
						  const struct pg_wait *wait)
{
	return !wait->blocked_ns && *(const __u64 *)incoming->previous->comm == IRQ_WORK_COMM;
}

/*
 * The thread that comes has waited. WINDOW is its own, if that reports the wait. FOLLOWED is its
 * entry, if following is on. Either may be NULL.
 */
static __always_inline void report_wait(void *ctx, const struct incoming *incoming,
					struct pg_window *window, struct pg_followed *followed)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_WAIT);
	struct pg_cpu *cpu = incoming->cpu;

	if (!scratch)
		return;

	struct pg_description *description = &scratch->description;
	enum pg_report report = PG_REPORT_STACK;

	description->followed = 0;
	if (followed)
		report = end_followed_wait(incoming, followed, description, window != NULL);
	if (report == PG_REPORT_NOTHING)
		return;
	clear_resource(&description->resource);
	if (followed && !followed->knows_waker)
		followed->ending =
			(struct pg_ending){.ready_file = SOME_FILE, .state = followed->state};
	if (followed && followed->asleep)
		describe_sleep(&description->resource, incoming->task, &followed->ending);
	if (report == PG_REPORT_TIMES && !description->wait.throttled_ns) {
		send_times(ctx, cpu, description);
		return;
	}
	fill_wait(&scratch->moment, window, window ? &cpu->wait : &description->wait);
	if (!config.may_wake || report == PG_REPORT_TIMES ||
	    made_way_for_irq_work(incoming, &scratch->moment.wait)) {
		send_wait_without_stack(ctx, cpu);
		return;
	}
	if (!window)
		COUNT(cpu, followed_stacks);
	cpu->waiter_key = key_of(incoming->task);
	cpu->has_wait = 1;
	raise_irq_work(ctx, cpu);
}

/* TASK is still off the CPU as a window ends. The loader adds the user stack's memory. */
static __noinline long send_stuck(void *ctx, struct pg_stuck *stuck, struct task_struct *task)
{
	const long size = bpf_get_task_stack(task, stuck->kernel, sizeof(stuck->kernel), 0);

	_Static_assert(sizeof(stuck->registers) == sizeof(struct pt_regs), "the registers fit");
	stuck->kind = PG_RECORD_STUCK;
	stuck->switches = task->nvcsw + task->nivcsw;
	stuck->kernel_count = size > 0 ? (__u64)size / sizeof(stuck->kernel[0]) : 0;
	bpf_probe_read_kernel(stuck->registers, sizeof(stuck->registers),
			      (void *)bpf_task_pt_regs(task));
	clear_resource(&stuck->description.resource);
	if (task->__state) {
		struct pg_ending ending = {.state = task->__state};

		note_ending(&ending, task, true);
		describe_sleep(&stuck->description.resource, task, &ending);
	}
	stuck->moment.in_own_interrupt = 0;
	describe_moment(&stuck->moment, task);
	return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, stuck, sizeof(*stuck));
}

/* Does what raise_irq_work() was called for: takes a pending wait's stack, and starts the timer. */
SEC(AFTER_IRQ_WORK)
int pg_irq_work(__u64 *ctx)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !cpu->irq_work_pending)
		return 0;
	cpu->irq_work_pending = 0;
	COUNT(cpu, ticks);
	note_run_queue(cpu, bpf_get_current_task_btf());
	if (cpu->has_wait)
		send_wait(ctx, cpu, cpu->waiter_key == key_of(bpf_get_current_task_btf()));
	if (config.has_timer) {
		const __u64 now = bpf_ktime_get_ns();
		const __u64 goal = pg_timer_goal(cpu, now);

		if (timer_misses(cpu, goal, now))
			timer_arm(cpu, goal, now);
	}
	return 0;
}
