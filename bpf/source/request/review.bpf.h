/* The loader's pass over the open requests, which ends those that no read or send will end. */
#pragma once

#include "source/request/request.bpf.h"
#include "sweep.bpf.h"

/* A look, without the lock, which the request's own hooks must hardly ever find taken. */
__noinline bool pg_request_is_due(const struct request *request)
{
	struct request_end end;

	if (!request || request->handle.word & HANDLE_LOCKED)
		return false;
	if (request->unconfirmed ||
	    (request->stage != STAGE_MAY_END &&
	     pg_read_closing(request->socket, request->cookie) & ~request->closing.steps))
		return true;
	return pg_judge_request(request, shared.sweep.time, shared.sweep.end_all, &end) !=
	       FATE_OPEN;
}

__noinline enum request_fate pg_review_request(struct request *request, struct request_end *end)
{
	if (!request || !end)
		return FATE_OPEN;

	const __u64 now = shared.sweep.time;

	poll_request(request, now);

	const enum request_fate fate = pg_judge_request(request, now, shared.sweep.end_all, end);

	if (fate == FATE_OPEN)
		pg_pace_request(request, now);
	if (fate != FATE_ANSWERED && fate != FATE_UNANSWERED)
		return fate;
	if (end->time < request->window.start_ns + window_slower_than(&request->window) &&
	    !request->window.baseline)
		return fate;
	if (fate == FATE_UNANSWERED && sweep_awaits_sleepers())
		return FATE_OPEN;
	shared.sweep.allowance--;
	return fate;
}

static long sweep_request(__u32 index, struct sweep_walk *walk)
{
	struct request *request = LOOKUP(pg_requests, index);
	struct request_end end = {};

	if (!request || !shared.sweep.allowance)
		return 1;

	const __u64 handle = request->handle.word & ~HANDLE_LOCKED;

	if (!handle || !pg_request_is_due(request) || !take_lock(&request->handle, handle))
		return 0;

	const enum request_fate fate = pg_review_request(request, &end);

	if (fate == FATE_OPEN)
		request_unlock(request);
	else
		end_request(walk->ctx, request, fate, &end, HOOK_SWEEP);
	return 0;
}

SEC("raw_tp")
int pg_sweep_requests(void *ctx)
{
	struct sweep_walk walk = {ctx};

	bpf_loop(requests.slot_count, sweep_request, &walk, 0);
	return 0;
}
