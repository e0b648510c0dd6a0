/* The samples of --before: all of the target's threads, whether or not a window is open. */
#pragma once

#include "epochs.bpf.h"
#include "sampler.bpf.h"

/* On a slow clock of each CPU. Programs of this type never nest, so it has the filter's buffers. */
SEC("perf_event")
int pg_sample_before(struct bpf_perf_event_data *ctx)
{
	struct pg_stuck *scratch = LOOKUP(pg_scratch, SCRATCH_FILTER);
	struct pg_before *before = LOOKUP(pg_before, 0);

	if (!scratch || !before)
		return 0;
	__sync_fetch_and_add(&before->ticks, 1);
	if (!task_in_target(bpf_get_current_task_btf()))
		return 0;

	struct pg_moment *moment = &scratch->moment;

	moment->kind = PG_RECORD_BEFORE;
	moment->in_own_interrupt = 0;
	moment->followed = 0;
	moment->token = 0;
	moment->deadline = 0;
	moment->sample = (struct pg_sample){.period = ctx->sample_period};
	if (!send_moment(ctx, moment, false)) {
		__sync_fetch_and_add(&before->samples, 1);
		return 0;
	}

	const __u64 now = bpf_ktime_get_ns();

	before->lost_until = now;
	__sync_val_compare_and_swap(&before->lost_from, 0, now - ctx->sample_period);
	return 0;
}
