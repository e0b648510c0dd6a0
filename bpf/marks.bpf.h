/* Marks say which socket a thread has turned to, and so cut its time among requests. */
#pragma once

#include "runtime/go.bpf.h"
#include "thinning.bpf.h"

struct pg_mark_facts {
	enum pg_mark_kind kind;
	__u32 asked_by;
	__u64 token;
	__u64 socket; /* the address of its struct sock, or 0 */
	__u64 arrived;
	__u64 asked_at;
};

static __noinline int send_mark(void *ctx, const struct pg_mark_facts *facts, __u64 time,
				__u32 goroutine)
{
	struct pg_mark record = {
		.kind = PG_RECORD_MARK,
		.mark = facts->kind,
		.time = time,
		.token = facts->token,
		.arrived = facts->arrived,
		.asked_at = facts->asked_at,
		.asked_by = facts->asked_by,
		.goroutine = goroutine,
	};
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;
	describe_task(&record.task, bpf_get_current_task_btf());
	if (facts->socket)
		pg_describe_socket(facts->socket, &record.address);
	COUNT(cpu, followed_records);
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &record, sizeof(record))) {
		COUNT(cpu, waits_lost);
		note_gap(time, bpf_ktime_get_ns());
	}
	return 0;
}

/*
 * The current thread, whose entry FOLLOWED is, has turned to a socket. While following is off only
 * its last request is noted, since it may still be working for that when following starts.
 */
static __always_inline void mark(void *ctx, struct pg_followed *followed,
				 const struct pg_mark_facts *facts, __u64 now)
{
	struct pg_last_mark *last = &followed->last_mark;

	if (!following_now(ctx, now)) {
		if (facts->kind == PG_MARK_REQUEST_READ || facts->kind == PG_MARK_REQUEST_SENT)
			*last = (struct pg_last_mark){now, facts->token, facts->kind};
		return;
	}
	if (last->time)
		send_mark(ctx, &(struct pg_mark_facts){.kind = last->kind, .token = last->token},
			  last->time, 0);
	last->time = 0;
	if (owes_waits(followed))
		send_unsent(ctx, followed, now);
	send_mark(ctx, facts, now, pg_note_goroutine_ran(pid_of(bpf_get_current_task_btf())));
}
