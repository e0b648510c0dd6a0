/* Opening and ending windows, and deciding which are kept. */
#pragma once

#include "callers.bpf.h"
#include "pacer.bpf.h"
#include "slots.bpf.h"
#include "times.bpf.h"

/* A window changes hands through PG_CHANGING: the sweep and interrupts race with its thread. */
static __always_inline bool claim(struct pg_thread *thread, enum pg_phase from)
{
	return __sync_val_compare_and_swap(&thread->window.open, from, PG_CHANGING) == from;
}

static __always_inline void publish(struct pg_thread *thread, enum pg_phase phase)
{
	barrier();
	*(volatile __u32 *)&thread->window.open = phase;
}

/* The sweep may have evicted THREAD since it was found, and its memory may be another's by now. */
static __always_inline bool claim_idle(struct pg_thread *thread, __u32 key)
{
	if (!thread || !claim(thread, PG_IDLE))
		return false;
	if (thread->key == key)
		return true;
	publish(thread, PG_IDLE);
	return false;
}

static __always_inline bool triggers_decide(void)
{
	const struct pg_enabler *enabler = LOOKUP(pg_enabler, 0);

	return enabler && enabler->mode == PG_AUTO &&
	       !(config.max_windows && shared.kept >= config.max_windows);
}

static __always_inline __u64 limit_period(__u64 now)
{
	return (now - shared.armed_at) / config.limit_ns;
}

static __always_inline __u64 first_sample_time(const struct pg_thread *thread, __u64 now)
{
	__u64 from = thread->baseline || thread->manual ? now : now + config.after_ns;

	if (thread->shed)
		return PG_NEVER;
	/* A window that ends within a period whose limit is used up will not be kept. */
	if (config.limit_count && !thread->manual &&
	    shared.limit_state == (limit_period(now) << 32 | config.limit_count))
		from = later(from, shared.armed_at + (limit_period(now) + 1) * config.limit_ns);
	return from;
}

static __always_inline bool occupy_slot(void *ctx, struct pg_cpu *cpu, struct pg_thread *thread)
{
	thread->slot = pg_slot_claim(thread->token);

	struct pg_slot *slot = LOOKUP(pg_slots, thread->slot);

	if (!slot)
		return false;
	slot->until = thread->deadline;
	slot->scope = thread->scope;
	slot->pid = thread->window.pid;
	slot->cpu = thread->window.cpu;
	slot->has_records = 0;
	slot->lost_samples = 0;
	__sync_lock_test_and_set(&slot->from, thread->sample_from);
	pace_wide(ctx, cpu, slot);
	return true;
}

/*
 * The caller has claimed THREAD, and filled in its ids, CPU, scope and `manual`.
 * Returns whether the window is open.
 */
static __noinline bool window_open(void *ctx, struct pg_cpu *cpu, struct pg_thread *thread,
				   __u64 now)
{
	const __u32 cpu_number = bpf_get_smp_processor_id();

	thread->window.start_ns = now;
	thread->token = (__u64)(cpu_number + 1) << 48 | __sync_fetch_and_add(&cpu->sequence, 1);
	thread->deadline =
		config.lifetime_ns && !thread->manual ? now + config.lifetime_ns : PG_NEVER;
	thread->shed = shared.budget != PG_BUDGET_OK && !thread->manual;
	thread->baseline = config.baseline && bpf_get_prandom_u32() % config.baseline == 0;
	thread->sample_from = first_sample_time(thread, now);
	thread->sampling_began = thread->sample_from;
	thread->depth = 1;
	thread->has_records = 0;
	thread->lost_samples = 0;
	thread->wake_noted = 0;
	thread->place = PG_ON_CPU;
	thread->last_cpu = cpu_number;
	thread->waits_reported = 0;
	thread->brief_count = 0;
	thread->brief_blocked_ns = 0;
	thread->brief_runnable_ns = 0;
	thread->since = now;
	thread->times = (struct pg_times){};
	for (int i = 0; i < PG_MAX_COUNTS; i++)
		thread->counts[i] = 0;
	if (thread->scope != PG_SCOPE_THREAD && !occupy_slot(ctx, cpu, thread)) {
		COUNT(cpu, windows_lost);
		publish(thread, PG_IDLE);
		return false;
	}
	COUNT(cpu, opened);
	publish(thread, PG_IN_WINDOW);
	return true;
}

__noinline int pg_add_to_histogram(__u64 duration)
{
	struct pg_histogram *histogram = LOOKUP(pg_histograms, bpf_get_smp_processor_id());
	__u64 bucket = pg_bucket_of(duration);

	barrier_var(bucket);
	if (!histogram || bucket >= PG_BUCKETS)
		return 0;
	__sync_fetch_and_add(&histogram->buckets[bucket], 1);
	__sync_fetch_and_add(&histogram->sum_ns, duration);
	if (duration > histogram->max_ns)
		histogram->max_ns = duration;
	return 0;
}

/* Takes one window from the allowances of --limit and --max-windows. */
__noinline int pg_within_limits(void)
{
	bool allowed = !config.limit_count;

	for (int attempt = 0; attempt < 8 && !allowed; attempt++) {
		const __u64 state = *(volatile __u64 *)&shared.limit_state;
		const __u64 fresh = limit_period(bpf_ktime_get_ns()) << 32;
		const __u64 current = state >> 32 == fresh >> 32 ? state : fresh;

		if ((__u32)current >= config.limit_count)
			return false;
		allowed = __sync_val_compare_and_swap(&shared.limit_state, state, current + 1) ==
			  state;
	}
	return allowed &&
	       (!config.max_windows || __sync_fetch_and_add(&shared.kept, 1) < config.max_windows);
}

static __always_inline enum pg_verdict judge(struct pg_cpu *cpu, const struct pg_thread *thread,
					     __u64 duration, enum pg_end end)
{
	if (thread->manual)
		return PG_KEEP;
	if (duration < config.slower_than_ns) {
		COUNT(cpu, too_fast);
		return thread->baseline && !thread->shed && end == PG_END_CLOSE
			       ? PG_KEEP_AS_BASELINE
			       : PG_DISCARD;
	}
	if (thread->shed) {
		COUNT(cpu, over_budget);
		return PG_DISCARD;
	}
	if (!pg_within_limits()) {
		COUNT(cpu, over_limit);
		return PG_DISCARD;
	}
	return PG_KEEP;
}

static __always_inline void vacate_slot(struct pg_thread *thread, __u64 end)
{
	struct pg_slot *slot = LOOKUP(pg_slots, thread->slot);

	if (!slot)
		return;
	if (slot->from <= end)
		shared.wide_wanted_until = end;
	__sync_lock_test_and_set(&slot->from, PG_NEVER);
	thread->has_records |= slot->has_records;
	thread->lost_samples |= slot->lost_samples;
	barrier();
	slot->token = 0;
}

/* Samples are filed under the oldest window, so a discarded one hands them on. */
static __always_inline const struct pg_slot *find_successor(const struct pg_thread *thread)
{
	struct pg_slot *successor = slot_oldest(thread->window.pid, thread->window.cpu, 0);

	if (successor) {
		successor->has_records = 1;
		successor->lost_samples |= thread->lost_samples;
	}
	return successor;
}

static __always_inline long send_window_record(void *ctx, __u32 key,
					       struct pg_window_record *record)
{
	struct pg_labelled_window *labelled = config.has_label ? LOOKUP(pg_labels, key) : NULL;

	if (!labelled)
		return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, record,
					     sizeof(*record));

	__u64 size = __builtin_offsetof(struct pg_labelled_window, text) + labelled->text_size;

	barrier_var(size);
	if (size > sizeof(*labelled))
		size = sizeof(*labelled);
	labelled->record = *record;
	return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, labelled, size);
}

/* The window's time is accounted up to `since`, which is its end. */
static __noinline long window_send(void *ctx, const struct pg_thread *thread,
				   const struct pg_slot *successor, enum pg_verdict verdict,
				   enum pg_end end)
{
	struct pg_window_record record = {
		.kind = PG_RECORD_WINDOW,
		.verdict = verdict,
		.token = thread->token,
		.start = thread->window.start_ns,
		.duration_ns = thread->since - thread->window.start_ns,
		.after_ns = thread->sampling_began - thread->window.start_ns,
		.task = {.pid = thread->window.pid, .tid = thread->window.tid},
		.cpu = thread->window.cpu,
		.scope = thread->scope,
		.end = end,
		.lost_samples = thread->lost_samples,
		.times = thread->times,
	};

	__builtin_memcpy(record.task.comm, thread->window.comm, sizeof(record.task.comm));
	__builtin_memcpy(record.counts, thread->counts, sizeof(record.counts));
	if (successor) {
		record.successor = successor->token;
		record.successor_from = successor->from;
	}
	return send_window_record(ctx, thread->key, &record);
}

/* Ends a window that the caller has claimed, and whose last wait, if any, it has accounted. */
static __noinline int window_end(void *ctx, struct pg_thread *thread, __u64 time, enum pg_end end)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;

	const bool ended_unseen = end != PG_END_CLOSE && may_have_ended_unseen(thread);

	time = later(time, thread->window.start_ns);
	if (time >= thread->deadline) {
		time = thread->deadline;
		end = config.deadline_end;
		thread->owed_closes += thread->depth;
	}
	if (ended_unseen)
		end = PG_END_ABANDONED;

	const __u64 duration = time - thread->window.start_ns;

	if (end != PG_END_ABANDONED)
		pg_add_to_histogram(duration);
	if (thread->scope != PG_SCOPE_THREAD)
		vacate_slot(thread, time);

	const enum pg_verdict verdict = judge(cpu, thread, duration, end);

	if (verdict != PG_DISCARD || thread->has_records) {
		const bool hands_on = verdict == PG_DISCARD && thread->scope != PG_SCOPE_THREAD;

		account_running(thread, &thread->times, time);
		thread->since = time;
		if (window_send(ctx, thread, hands_on ? find_successor(thread) : NULL, verdict,
				end) &&
		    verdict == PG_KEEP)
			COUNT(cpu, windows_lost);
	}
	COUNT(cpu, ended);
	publish(thread, PG_IDLE);
	return 0;
}

/* Ends the window of the thread that is running. Returns false if it was not open. */
static __always_inline bool window_end_own(void *ctx, struct pg_cpu *cpu, struct pg_thread *thread,
					   __u64 now, enum pg_end end)
{
	stop_counting(thread);
	if (!claim(thread, PG_IN_WINDOW))
		return false;
	account_missed_switch(thread, now);
	window_end(ctx, thread, now, end);
	want_no_samples(cpu, now);
	return true;
}

/* Opens a window that no thread owns, over one CPU or all. */
static __always_inline struct pg_thread *window_open_ownerless(void *ctx, struct pg_cpu *cpu,
							       __u32 key, enum pg_scope scope,
							       __u32 on_cpu, __u64 now)
{
	struct pg_thread *thread = thread_find(key) ?: thread_create(cpu, key);

	if (!thread) {
		COUNT(cpu, windows_lost);
		return NULL;
	}
	if (!claim(thread, PG_IDLE))
		return NULL;
	thread->window.cpu = on_cpu;
	thread->scope = scope;
	thread->manual = key == KEY_MANUAL;
	return window_open(ctx, cpu, thread, now) ? thread : NULL;
}
