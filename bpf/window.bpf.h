/*
 * A window's life, whoever opens it: the open, the end, the verdict and the record. Its source
 * claims it first, and it is published again by the time that window_open() or window_end()
 * returns.
 */
#pragma once

#include "cgroup_names.bpf.h"
#include "epochs.bpf.h"
#include "following.bpf.h"
#include "keyed_record.bpf.h"
#include "request_table.bpf.h"
#include "runtime/go.bpf.h"
#include "slots.bpf.h"
#include "table.bpf.h"
#include "target.bpf.h"
#include "threshold.bpf.h"

DEFINE_MAP(pg_histograms, ARRAY, __u32, struct pg_histogram, 1, BPF_F_MMAPABLE);

/* Whether any source but the manual gate may open a window now. */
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

static __always_inline __u64 first_sample_time(const struct pg_window *window, __u64 now)
{
	__u64 from = window->baseline || window->exempt ? now : now + window_after(window);

	if (window->shed)
		return PG_NEVER;
	/* A window that ends within a period whose limit is used up will not be kept. */
	if (config.limit_count && !window->exempt &&
	    shared.limit_state == (limit_period(now) << 32 | config.limit_count))
		from = later(from, shared.armed_at + (limit_period(now) + 1) * config.limit_ns);
	return from;
}

static __always_inline bool occupy_slot(void *ctx, struct pg_cpu *cpu, struct pg_window *window)
{
	window->slot = pg_slot_claim(window->token);

	struct pg_slot *slot = LOOKUP(pg_slots, window->slot);

	if (!slot)
		return false;
	slot->until = window->deadline;
	slot->scope = window->scope;
	slot->pid = window->pid;
	slot->cpu = window->cpu;
	slot->has_records = 0;
	slot->lost_samples = 0;
	__sync_lock_test_and_set(&slot->from, window->sample_from);
	pace_wide(ctx, cpu, slot);
	return true;
}

/* The window is listed under TASK. */
static __always_inline void window_name_task(struct pg_window *window, struct task_struct *task)
{
	window->pid = pid_of(task);
	window->tid = tid_of(task);
	__builtin_memcpy(window->comm, task->comm, sizeof(window->comm));
	note_cgroup(&window->cgroup, task);
}

/*
 * Labels a window that its caller has to itself, before or after window_open(). TEXT is read only
 * if HASH is not known. The label may have an --after of its own, so this can move `sample_from`.
 */
static __always_inline void window_set_label(struct pg_window *window, __u64 hash, const void *text,
					     __u32 length)
{
	if (!label_find(window, hash) || window->holds_label)
		pg_hold_label_text(window, address_of(text), length);
	if (!config.auto_threshold || !window->label || !is_open(window) ||
	    window->sample_from == PG_NEVER)
		return;
	consider_pick(window);
	window->sample_from = first_sample_time(window, window->start_ns);
	window->sampling_began = window->sample_from;
}

static __always_inline void window_forget_goroutine(struct pg_window *window)
{
	if (!config.threadless)
		return;
	if (window->watch)
		pg_unwatch_goroutine(window->watch);
	window->watch = 0;
	window->goroutine = 0;
}

/* GOROUTINE, which is the current thread's or 0, serves the window from NOW. */
static __always_inline void window_watch_goroutine(struct pg_window *window, __u64 goroutine,
						   __u64 now)
{
	if (!config.threadless || !goroutine || goroutine == window->goroutine)
		return;
	window_forget_goroutine(window);
	window->watch = pg_watch_goroutine(pid_of(bpf_get_current_task_btf()), goroutine, now);
	window->goroutine = goroutine;
}

/* Its source has filled in its task, CPU, scope and `exempt`. Returns whether it is open. */
static __noinline bool window_open(void *ctx, struct pg_cpu *cpu, struct pg_window *window,
				   __u64 now)
{
	const __u32 cpu_number = bpf_get_smp_processor_id();

	window->start_ns = now;
	window->token = (__u64)(cpu_number + 1) << 48 | __sync_fetch_and_add(&cpu->sequence, 1);
	window->deadline =
		config.lifetime_ns && !window->exempt ? now + config.lifetime_ns : PG_NEVER;
	window->shed = shared.budget != PG_BUDGET_OK && !window->exempt;
	window->baseline = config.baseline && bpf_get_prandom_u32() % config.baseline == 0;
	window->picked = 0;
	window->excused_ns = 0;
	consider_pick(window);
	window->sample_from = first_sample_time(window, now);
	window->sampling_began = window->sample_from;
	window->depth = 1;
	window->in_doubt = 0;
	window->has_records = 0;
	window->lost_samples = 0;
	window->last_cpu = cpu_number;
	window->since = now;
	window->times = (struct pg_times){};
	window->waits = (struct pg_wait_tally){};
	for (int i = 0; i < PG_MAX_COUNTS; i++)
		window->counts[i] = 0;
	if (window->scope != PG_SCOPE_THREAD && !occupy_slot(ctx, cpu, window)) {
		COUNT(cpu, windows_lost);
		label_release(cpu, window);
		publish(window, PG_IDLE);
		return false;
	}
	epoch_enter(now);
	COUNT(cpu, opened);
	publish(window, PG_OPENED);
	return true;
}

/* The window was worked for from `since` until END. */
static __noinline int account_running(struct pg_window *window, __u64 end)
{
	__u64 from = later(window->since, window->sample_from);

	end = earlier(end, window->deadline);
	if (end <= window->since)
		return 0;
	if (config.pacer == PG_PACER_IOCTL) {
		const struct pg_cpu *cpu = LOOKUP(pg_cpus, window->last_cpu);
		const __u64 clock_since = cpu ? cpu->clock_since : 0;

		from = clock_since ? later(from, clock_since) : PG_NEVER;
	}
	from = earlier(from, end);
	window->times.unsampled += from - window->since;
	window->times.running += end - from;
	return 0;
}

/* The rest of the window goes unsampled. */
static __always_inline void window_stop_sampling(struct pg_window *window, __u64 now)
{
	account_running(window, now);
	window->since = later(window->since, earlier(now, window->deadline));
	window->sample_from = PG_NEVER;
}

/* An open window goes on under the key of TO. Both are claimed, and FROM is left idle. */
static __always_inline void window_move(struct pg_window *from, struct pg_window *to)
{
	const __u32 key = to->key;
	const struct pg_labelled_window *label =
		config.has_label && from->holds_label ? LOOKUP(pg_labels, from->key) : NULL;

	bpf_probe_read_kernel(to, sizeof(*to), from);
	to->key = key;
	to->holds_label = label && !bpf_map_update_elem(&pg_labels, &key, label, BPF_ANY);
	from->holds_label = 0;
	from->label = 0;
	from->ticket = 0;
	publish(to, PG_OPENED);
	publish(from, PG_IDLE);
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

/* DURATION leaves out the time that it waited for a client. */
__noinline enum pg_verdict pg_judge(const struct pg_window *window, __u64 duration, enum pg_end end)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !window || window->exempt)
		return PG_KEEP;
	if (end != PG_END_ABANDONED)
		note_fastest(duration);
	if (duration < window_slower_than(window)) {
		COUNT(cpu, too_fast);
		return window->baseline && !window->shed && end == PG_END_CLOSE
			       ? PG_KEEP_AS_BASELINE
			       : PG_DISCARD;
	}
	if (window->shed) {
		COUNT(cpu, over_budget);
		return PG_DISCARD;
	}
	if (!take_place(window, duration)) {
		COUNT(cpu, too_fast);
		return PG_DISCARD;
	}
	if (!pg_within_limits()) {
		COUNT(cpu, over_limit);
		return PG_DISCARD;
	}
	return PG_KEEP;
}

static __always_inline void vacate_slot(struct pg_window *window, __u64 end)
{
	struct pg_slot *slot = LOOKUP(pg_slots, window->slot);

	if (!slot)
		return;
	if (slot->from <= end)
		shared.wide_wanted_until = end;
	__sync_lock_test_and_set(&slot->from, PG_NEVER);
	window->has_records |= slot->has_records;
	window->lost_samples |= slot->lost_samples;
	barrier();
	slot->token = 0;
	pg_slots_trim();
}

/* Samples are filed under the oldest window, so a discarded one hands them on. */
static __always_inline const struct pg_slot *find_successor(const struct pg_window *window)
{
	struct pg_slot *successor = slot_oldest(window->pid, window->cpu, 0);

	if (successor) {
		successor->has_records = 1;
		successor->lost_samples |= window->lost_samples;
	}
	return successor;
}

static __always_inline long send_window_record(void *ctx, const struct pg_window *window,
					       struct pg_window_record *record)
{
	struct pg_labelled_window *labelled =
		config.has_label && window->holds_label ? LOOKUP(pg_labels, window->key) : NULL;

	if (!labelled)
		return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, record,
					     sizeof(*record));

	const __u64 size = clamp_size(__builtin_offsetof(struct pg_labelled_window, text) +
					      labelled->text_size,
				      sizeof(*labelled));

	labelled->record = *record;
	return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, labelled, size);
}

/* The window's time is accounted up to `since`, which is its end. */
static __noinline long window_send(void *ctx, const struct pg_window *window,
				   const struct pg_slot *successor, enum pg_verdict verdict,
				   enum pg_end end)
{
	struct pg_window_record record = {
		.kind = PG_RECORD_WINDOW,
		.verdict = verdict,
		.token = window->token,
		.start = window->start_ns,
		.duration_ns = window->since - window->start_ns,
		.after_ns = window->sampling_began - window->start_ns,
		.goroutine = window->goroutine,
		.cgroup_id = window->cgroup.id,
		.task = {.pid = window->pid, .tid = window->tid},
		.cpu = window->cpu,
		.scope = window->scope,
		.end = end,
		.lost_samples = window->lost_samples,
		.times = window->times,
	};

	__builtin_memcpy(record.task.comm, window->comm, sizeof(record.task.comm));
	__builtin_memcpy(record.counts, window->counts, sizeof(record.counts));
	if (successor) {
		record.successor = successor->token;
		record.successor_from = successor->from;
	}
	if (has_keyed_record(window))
		return send_keyed_record(ctx, window, &record);
	if (config.request_capacity && kind_of(window->key) == KEY_REQUEST)
		return send_request_record(ctx, window, &record);
	return send_window_record(ctx, window, &record);
}

/* Any wait that it ends in has been accounted. */
static __noinline int window_end(void *ctx, struct pg_window *window, __u64 time, enum pg_end end)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;

	following_release(&window->ticket);

	const bool ended_unseen = end != PG_END_CLOSE && window->in_doubt;

	time = later(time, window->start_ns);
	if (time >= window->deadline) {
		time = window->deadline;
		end = config.deadline_end;
		window->owed_closes += window->depth;
	}
	if (ended_unseen)
		end = PG_END_ABANDONED;

	const __u64 duration = time - window->start_ns;
	const __u64 judged = duration - earlier(window->excused_ns, duration);

	if (end != PG_END_ABANDONED)
		pg_add_to_histogram(duration);
	if (config.has_label)
		pg_count_label(window, end == PG_END_ABANDONED ? PG_NO_DURATION : duration, judged);
	if (window->scope != PG_SCOPE_THREAD)
		vacate_slot(window, time);

	const enum pg_verdict verdict = pg_judge(window, judged, end);

	if (verdict != PG_DISCARD || window->has_records) {
		const bool hands_on = verdict == PG_DISCARD && window->scope != PG_SCOPE_THREAD;

		account_running(window, time);
		window->since = time;
		if (verdict != PG_DISCARD)
			send_cgroup_name(ctx, &window->cgroup);
		if (config.has_label && verdict != PG_DISCARD)
			pg_fetch_label_text(window);
		if (has_keyed_record(window))
			pg_prepare_keyed_record(window->key);
		if (window_send(ctx, window, hands_on ? find_successor(window) : NULL, verdict,
				end) &&
		    verdict == PG_KEEP)
			COUNT(cpu, windows_lost);
		if (has_keyed_record(window))
			delete_keyed_record(cpu, window->key);
	}
	label_release(cpu, window);
	window_forget_goroutine(window);
	epoch_leave(window->start_ns);
	COUNT(cpu, ended);
	publish(window, PG_IDLE);
	return 0;
}
