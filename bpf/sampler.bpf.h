/* The sample filter: which ticks leave through the perf event array, and under which window. */
#pragma once

#include "followed.bpf.h"
#include "runtime/copy.bpf.h"
#include "runtime/readying.bpf.h"
#include "thread.bpf.h"
#include "user_stack.bpf.h"

/* Another tracer's return probe puts this in place of return addresses. It may be 0. */
static __always_inline __u64 trampoline_of(struct task_struct *task)
{
	if (!bpf_core_field_exists(task->utask))
		return 0;
	return task->mm->uprobes_state.xol_area->vaddr;
}

struct return_walk {
	struct return_instance *at;
	struct pg_moment *moment;
};

static long note_return(__u32 step, struct return_walk *walk)
{
	struct return_instance *instance = walk->at;
	const __u64 count = walk->moment->uprobes.return_count;

	if (!instance || count >= PG_MAX_RETURNS)
		return 1;
	/* A chained one shares the slot of the next. */
	if (!BPF_CORE_READ(instance, chained)) {
		walk->moment->returns[count] = (struct pg_return){
			BPF_CORE_READ(instance, stack), BPF_CORE_READ(instance, orig_ret_vaddr)};
		walk->moment->uprobes.return_count = count + 1;
	}
	walk->at = BPF_CORE_READ(instance, next);
	return 0;
}

static __always_inline bool is_throttled_wait(const struct pg_moment *moment)
{
	return moment->kind == PG_RECORD_WAIT && moment->wait.throttled_ns;
}

/* Notes what an unwinder must undo of any uprobe, ours or not. Returns the moment's size. */
static __noinline __u64 describe_moment(struct pg_moment *moment, struct task_struct *task)
{
	describe_task(&moment->task, task);
	moment->thread_pointer = thread_pointer(task);
	moment->runtime_size = 0;
	moment->goroutine = 0;
	moment->uprobes = (struct pg_uprobe_state){};
	if (bpf_core_field_exists(task->utask)) {
		struct uprobe_task *state = task->utask;

		if (state) {
			struct return_walk walk = {BPF_CORE_READ(state, return_instances), moment};

			moment->uprobes.trampoline = trampoline_of(task);
			if (state->active_uprobe)
				moment->uprobes.stepping = state->vaddr;
			bpf_loop(PG_MAX_RETURNS, note_return, &walk, 0);
		}
	}

	if (is_throttled_wait(moment))
		return sizeof(*moment);

	const __u64 count = clamp_size(moment->uprobes.return_count, PG_MAX_RETURNS);

	return __builtin_offsetof(struct pg_moment, returns) + count * sizeof(struct pg_return);
}

/* MOMENT is in a scratch buffer, where its description comes just before it. */
static __always_inline struct pg_description *description_of(struct pg_moment *moment)
{
	return (struct pg_description *)moment - 1;
}

/* Sends MOMENT with the current task's stacks. Unwinding only our own interrupt would be waste. */
static __always_inline long send_moment(void *ctx, struct pg_moment *moment, bool is_described)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const __u64 size = describe_moment(moment, task);
	const enum pg_stack_take take = pg_choose_stack_take(moment->task.pid);
	const __u32 row = pg_event_row(take, moment->in_own_interrupt &&
						     interrupts_user_code(address_of(ctx), task));
	const __u32 event = row * config.cpu_count + bpf_get_smp_processor_id();

	if (is_described)
		return send_with_runtime(ctx, event, description_of(moment),
					 sizeof(struct pg_description) + size, moment);
	return send_with_runtime(ctx, event, moment, size, moment);
}

static __always_inline bool send_sample(void *ctx, struct pg_cpu *cpu, struct pg_moment *moment,
					__u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pg_description *description = description_of(moment);
	const bool is_described = is_freeing_memory(task);

	if (is_described) {
		description->kind = PG_RECORD_DESCRIBED;
		description->followed = 0;
		clear_resource(&description->resource);
		pg_describe_memory(&description->resource, address_of(task), 0);
	}
	if (!send_moment(ctx, moment, is_described)) {
		COUNT(cpu, samples);
		return true;
	}
	COUNT(cpu, samples_lost);
	if (moment->followed)
		note_gap(now - config.period_ns * sample_stride(PG_FOLLOWS_SPARSELY), now);
	return false;
}

/* Returns whether the current thread is to be sampled for WINDOW, now or later. */
static __always_inline bool wants_samples(struct pg_thread *thread, struct pg_window *window,
					  __u64 now)
{
	if (window->deadline != PG_NEVER)
		update_counts(thread, window);
	if (now >= window->deadline)
		return false;
	if (shared.budget == PG_BUDGET_EXHAUSTED && window->sample_from <= now)
		window_stop_sampling(window, now);
	return window->scope == PG_SCOPE_THREAD && window->sample_from != PG_NEVER;
}

/* The open window wider than a thread that admits the current one now, or NULL. */
static __always_inline struct pg_slot *admitting_slot(struct pg_cpu *cpu, __u64 now)
{
	const __u32 pid = pid_of(bpf_get_current_task_btf());
	struct pg_slot *slot = slot_oldest(pid, bpf_get_smp_processor_id(), now);

	if (slot && shared.budget == PG_BUDGET_EXHAUSTED && slot->until != PG_NEVER) {
		slot->until = now;
		slot->lost_samples = 1;
		return NULL;
	}
	if (config.scope == PG_SCOPE_CPU)
		cpu->wide_from = slot && cpu->wide_from != PG_NEVER ? slot->from : PG_NEVER;
	return slot && now >= slot->from && current_in_target(pid) ? slot : NULL;
}

static __always_inline enum pg_follows follows_of(const struct pg_followed *followed, __u64 now)
{
	return followed && followed->late_at <= now ? PG_FOLLOWS_FULLY : PG_FOLLOWS_SPARSELY;
}

/* How many of its event's periods this sample stands for in following; 0 to leave it out. */
__noinline __u64 pg_followed_weight(__u64 event, bool is_tick, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pg_cpu *cpu = this_cpu();
	const enum pg_follows follows = follows_of(followed_find(task->pid), now);
	const __u64 stride = sample_stride(follows);

	if (!cpu || stride == 1)
		return 1;
	if (config.pacer == PG_PACER_IOCTL && follows == PG_FOLLOWS_SPARSELY &&
	    pg_follows_in_bursts(shared.following.newest_late_at, now))
		return pg_next_burst(now) == now ? PG_MAX_STRIDE : 0;
	if (is_tick)
		return pg_tick_after(cpu->timer_due - 1, stride) == cpu->timer_due ? stride : 0;
	return ++cpu->followed_overflows[event % PG_MAX_EVENTS] % stride ? 0 : stride;
}

/* Returns whether the current thread is followed. */
static __always_inline bool is_current_followed(void *ctx, struct pg_cpu *cpu, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const bool is_followed = following_now(ctx, now) && task_in_target(task);

	note_run_queue(cpu, task);
	want_following(
		cpu, is_followed ? follows_of(followed_find(task->pid), now) : PG_FOLLOWS_NOT, now);
	return is_followed;
}

/* MOMENT holds the event and its weight. */
static __always_inline void sample(void *ctx, struct pg_cpu *cpu, struct pg_moment *moment,
				   __u64 now)
{
	const __u32 key = key_of(bpf_get_current_task_btf());
	struct pg_entry *entry = entry_find(key);
	struct pg_window *window = window_of(entry);
	const struct pg_enabler *enabler = LOOKUP(pg_enabler, 0);

	if (window && account_missed_switch(&entry->thread, window, now)) {
		following_release(&window->ticket);
		want_samples(cpu, key, window);
	}

	const bool wanted = window && wants_samples(&entry->thread, window, now);

	/*
	 * The sweep ends windows from other CPUs, and leaves this to be noticed here. A context
	 * switch is sampled as the task that leaves, when the CPU already speaks for the one that
	 * comes.
	 */
	if (!wanted && key == cpu->want_key)
		cpu->want_from = PG_NEVER;
	moment->kind = PG_RECORD_SAMPLE;
	/* Other events say nothing of where the time went, unless they are the windows' own. */
	if (moment->sample.event == config.timer_event &&
	    config.interrupt_events >> config.timer_event & 1)
		moment->followed = is_current_followed(ctx, cpu, now);
	else
		moment->followed = config.threadless && is_following() &&
				   task_in_target(bpf_get_current_task_btf());
	if (!enabler || enabler->mode == PG_CLOSED)
		return;

	__u8 *lost_samples = NULL;
	struct pg_slot *slot;

	if (wanted && now >= window->sample_from) {
		moment->token = window->token;
		moment->deadline = window->deadline;
		window->has_records = 1;
		lost_samples = &window->lost_samples;
	} else if ((slot = admitting_slot(cpu, now))) {
		moment->token = slot->token;
		moment->deadline = slot->until;
		slot->has_records = 1;
		lost_samples = &slot->lost_samples;
	} else {
		moment->token = 0;
		moment->sample.period *= moment->followed
						 ? pg_followed_weight(moment->sample.event,
								      moment->in_own_interrupt, now)
						 : 0;
		if (!moment->sample.period)
			return;
	}
	if (moment->followed)
		note_readying(ctx, now);
	if (!send_sample(ctx, cpu, moment, now) && lost_samples)
		*lost_samples = 1;
}

/* On every sampling event. It keeps none of the event's own samples, and writes ours instead. */
SEC("perf_event")
int pg_filter(struct bpf_perf_event_data *ctx)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_FILTER);
	const __u64 event = bpf_get_attach_cookie(ctx);
	const __u64 now = bpf_ktime_get_ns();
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !scratch)
		return 0;
	if (config.interrupt_events >> event & 1)
		COUNT(cpu, ticks);
	if (config.has_timer && event == config.timer_event && !timer_is_stalled(cpu, now))
		return 0;
	scratch->moment.in_own_interrupt = 0;
	scratch->moment.sample = (struct pg_sample){event, ctx->sample_period, ctx->addr};
	sample(ctx, cpu, &scratch->moment, now);
	return 0;
}

/* The timer's hard interrupt: unlike its callback, this sees softirq work too. */
SEC("tp_btf/softirq_raise")
int pg_softirq(__u64 *ctx)
{
	if ((__u32)ctx[0] != HRTIMER_SOFTIRQ)
		return 0;

	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_INTERRUPT);
	const __u64 now = bpf_ktime_get_ns();
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !scratch)
		return 0;
	if (now < cpu->timer_due || cpu->timer_fired) {
		/* Before 6.7 an idle CPU's timer can ring here instead. */
		if (now >= shared.following.review_at && following_now(ctx, now))
			pace_later(ctx, cpu, now);
		return 0;
	}
	cpu->timer_fired = 1;
	scratch->moment.in_own_interrupt = 1;
	scratch->moment.sample =
		(struct pg_sample){.event = config.timer_event, .period = config.period_ns};
	sample(ctx, cpu, &scratch->moment, now);
	return 0;
}
