/*
 * A request's --count values. A thread's counts go to the request that it last read, until it turns
 * to another; and to the request that it replies to, if it has read none since it last slept.
 */
#pragma once

#include "counts.bpf.h"
#include "request_table.bpf.h"

struct thread_tally {
	__u64 serving; /* the handle of the request that it read, or 0 */
	__u64 bases[PG_MAX_COUNTS];
	__u64 counts[PG_MAX_COUNTS]; /* that no request has been given yet */
	__u32 is_counting;
	__u32 has_slept; /* since that read */
};

DEFINE_MAP(pg_tallies, TASK_STORAGE, int, struct thread_tally, 0, BPF_F_NO_PREALLOC);

/* Adds what has been counted on this CPU, unless the thread IS_ARRIVING on it. */
__noinline int pg_update_tally(struct thread_tally *tally, bool is_arriving)
{
	if (!tally)
		return 0;
	for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++) {
		if (config.count_sources[i] == PG_FROM_SWITCHES)
			continue;

		const __u64 value = config.count_sources[i] == PG_FROM_CLOCK ? bpf_ktime_get_ns()
									     : read_counter(i);
		const __u64 base = tally->bases[i];
		const __u64 reached = later(value, base);

		if (!is_arriving && tally->is_counting && tally->counts[i] != PG_COUNT_UNKNOWN)
			tally->counts[i] = reached == PG_COUNT_UNKNOWN
						   ? PG_COUNT_UNKNOWN
						   : tally->counts[i] + reached - base;
		tally->bases[i] = value;
	}
	tally->is_counting = 1;
	return 0;
}

/* Empties TALLY into the request with HANDLE, if that is still open. */
__noinline int pg_give_tally(struct thread_tally *tally, __u64 handle, bool is_known)
{
	if (!tally)
		return 0;

	struct request *request = request_peek(handle);

	for (__u32 i = 0; request && i < PG_MAX_COUNTS && i < config.count_count; i++) {
		if (!is_known || tally->counts[i] == PG_COUNT_UNKNOWN)
			request->window.counts[i] = PG_COUNT_UNKNOWN;
		else if (request->window.counts[i] != PG_COUNT_UNKNOWN)
			__sync_fetch_and_add(&request->window.counts[i], tally->counts[i]);
	}
	__builtin_memset(tally->counts, 0, sizeof(tally->counts));
	return 0;
}

static __always_inline bool awaits_reply(__u64 handle)
{
	const struct request *request = request_peek(handle);

	return request && request->stage < STAGE_MAY_END;
}

/* The current thread has read the request with HANDLE, or SENT some of its reply. */
__noinline int pg_count_for_request(__u64 handle, bool sent)
{
	struct thread_tally *tally = bpf_task_storage_get(&pg_tallies, bpf_get_current_task_btf(),
							  NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!tally)
		return 0;

	const __u64 serving = awaits_reply(tally->serving) ? tally->serving : 0;
	/* Nothing tells when it turned from the one to the other. */
	const bool is_mixed = sent && serving && serving != handle && !tally->has_slept;
	const bool is_known = tally->is_counting && !is_mixed;

	pg_update_tally(tally, false);
	if (is_mixed)
		pg_give_tally(tally, serving, false);
	pg_give_tally(tally, sent ? handle : serving, is_known);
	tally->serving = handle;
	tally->has_slept = 0;
	return 0;
}

/* A thread has a tally from its first read or reply, so the first that it is handed is unknown. */
SEC("tp_btf/sched_switch")
int pg_tally_switch(__u64 *ctx)
{
	struct task_struct *previous = (struct task_struct *)ctx[1];
	struct task_struct *next = (struct task_struct *)ctx[2];
	struct thread_tally *tally = bpf_task_storage_get(&pg_tallies, previous, NULL, 0);

	if (tally) {
		pg_update_tally(tally, false);
		for (__u32 i = 0; i < PG_MAX_COUNTS && i < config.count_count; i++)
			tally->counts[i] += config.count_sources[i] == PG_FROM_SWITCHES;
		if (!(__u8)ctx[0] && (__u32)ctx[3] && awaits_reply(tally->serving)) {
			pg_give_tally(tally, tally->serving, true);
			tally->has_slept = 1;
		}
	}
	tally = bpf_task_storage_get(&pg_tallies, next, NULL, 0);
	if (tally)
		pg_update_tally(tally, true);
	return 0;
}
