/*
 * Which waits of followed threads are sent. The one that a late window hangs on is seldom like the
 * others, so each CPU has an allowance for each site: a place in the code, and a scale of length.
 * A crowd of threads soon uses up its own sites', and its other waits are only summed.
 */
#pragma once

#include "followed.bpf.h"

#define SITE_BITS 7

/* Each is the time up to which the allowance has been spent. */
struct pg_allowance {
	__u64 times;
	__u64 stacks;
};

struct pg_allowances {
	struct pg_allowance all;
	struct pg_allowance sites[1 << SITE_BITS];
};

DEFINE_MAP(pg_allowances, PERCPU_ARRAY, __u32, struct pg_allowances, 1, 0);

/* One record in each interval, after a burst. A record costs a microsecond, and a stack thirty. */
struct rate {
	__u64 interval_ns;
	__u64 burst;
};

#define SITE_TIMES ((struct rate){500000, 256})
#define CPU_TIMES ((struct rate){100000, 1024})
#define SITE_STACKS ((struct rate){20000000, 32})
#define CPU_STACKS ((struct rate){4000000, 128})

/* A site that has spent next to nothing may overdraw the CPU's allowance. */
static __always_inline bool spend(__u64 *site, struct rate site_rate, __u64 *all,
				  struct rate cpu_rate, __u64 cost, __u64 now)
{
	const __u64 overdraft = *site < now + cost * site_rate.interval_ns ? 2 : 1;

	if (*site > now + site_rate.burst * site_rate.interval_ns ||
	    *all > now + overdraft * cpu_rate.burst * cpu_rate.interval_ns)
		return false;
	*site = later(*site, now) + cost * site_rate.interval_ns;
	*all = later(*all, now) + cost * cpu_rate.interval_ns;
	return true;
}

/* Shorter waits do not matter to a window that has been late for so long. */
static __always_inline __u64 grain_ns(void)
{
	return config.brief_wait_ns * shared.following.stride;
}

/* PLACE is 0 for a wait for a CPU. */
static __always_inline __u32 site_of(__u64 place, __u64 waited)
{
	const __u64 grain = config.brief_wait_ns;
	const __u64 scale = (waited >= grain) + (waited >= 8 * grain) + (waited >= 64 * grain) +
			    (waited >= 512 * grain);

	return ((place ^ place >> 32) * 8 + scale + 1) * GOLDEN_STEP >> 33 | 1;
}

/* WAITED may be only the part that it slept. */
__noinline enum pg_report pg_choose_report(const struct pg_followed *followed, __u32 site,
					   __u64 waited, __u64 now)
{
	struct pg_allowances *allowances = LOOKUP(pg_allowances, 0);

	if (!followed || !allowances)
		return PG_REPORT_NOTHING;

	struct pg_allowance *own =
		&allowances->sites[site >> (31 - SITE_BITS) & ((1 << SITE_BITS) - 1)];
	const __u64 summed = followed->unsent_site ? waited
						   : waited + followed->unsent.blocked_ns +
							     followed->unsent.runnable_ns;
	const __u64 stride = shared.following.stride;

	if (followed->late_at <= now && summed >= config.brief_wait_ns)
		return PG_REPORT_STACK;
	if (summed >= grain_ns() && spend(&own->stacks, SITE_STACKS, &allowances->all.stacks,
					  CPU_STACKS, earlier(stride, 4), now))
		return PG_REPORT_STACK;
	return spend(&own->times, SITE_TIMES, &allowances->all.times, CPU_TIMES, stride, now)
		       ? PG_REPORT_TIMES
		       : PG_REPORT_NOTHING;
}

static __always_inline void leave_unsent(struct pg_followed *followed, const struct pg_wait *wait,
					 __u32 site)
{
	followed->unsent.count++;
	followed->unsent.blocked_ns += wait->blocked_ns;
	followed->unsent.runnable_ns += wait->runnable_ns;
	if (wait->blocked_ns + wait->runnable_ns >= config.brief_wait_ns)
		followed->unsent_site = !followed->unsent_site || followed->unsent_site == site
						? site
						: MIXED_SITES;
}

/* The thread's unsent waits go into a record, with a wait at SITE, or alone if that is 0. */
static __always_inline void take_unsent(struct pg_followed *followed, struct pg_unsent *unsent,
					__u32 site, __u64 now)
{
	*unsent = followed->unsent;
	unsent->from = followed->reported_until;
	unsent->alike = site && (!followed->unsent_site || followed->unsent_site == site);
	followed->unsent = (struct pg_unsent){};
	followed->unsent_site = 0;
	followed->reported_until = now;
}

static __always_inline bool owes_waits(const struct pg_followed *followed)
{
	return followed->unsent.blocked_ns + followed->unsent.runnable_ns >= config.brief_wait_ns;
}

/* The walk is about to be led to the current thread, and must not take its waits for work. */
static __noinline int send_unsent(void *ctx, struct pg_followed *followed, __u64 now)
{
	struct pg_unsent_record record = {.kind = PG_RECORD_UNSENT, .until = now};
	struct pg_cpu *cpu = this_cpu();

	if (!cpu)
		return 0;
	describe_task(&record.task, bpf_get_current_task_btf());
	take_unsent(followed, &record.unsent, 0, now);
	COUNT(cpu, followed_records);
	if (bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, &record, sizeof(record))) {
		COUNT(cpu, waits_lost);
		note_gap(record.unsent.from, now);
	}
	return 0;
}
