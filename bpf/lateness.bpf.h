/*
 * How many windows are late, known by the clock alone. An open one is counted in the bucket of the
 * time at which it will be, and a review moves the buckets whose time has come into one count. So
 * a fast window costs two atomic operations, however many are open.
 *
 * A ticket is a bucket's time and place. Counts are interchangeable: a ticket that finds its bucket
 * gone takes its one from the late windows.
 */
#pragma once

#include "maps.bpf.h"

/* A bucket is a time in these units, above a count. */
#define LATENESS_UNIT_BITS 13
#define LATENESS_COUNT_BITS 20
#define LATENESS_COUNT_MASK ((1ULL << LATENESS_COUNT_BITS) - 1)
#define LATE_TICKET 1
#define FOLLOWED_PERIOD_NS 800000
#define LATENESS_ATTEMPTS 64

/* Sampling thins out as the newest late window ages, by half after so many periods at first. */
static __always_inline __u64 stride_step(void)
{
	return config.period_ns * (config.threadless ? 32 : 8);
}

/* Followed threads are sampled at one in so many ticks. Beside a window's own, few are needed. */
static __always_inline __u64 sample_stride(enum pg_follows follows)
{
	const __u64 period = config.period_ns;
	const __u64 least = config.threadless		       ? shared.following.budget_stride
			    : period >= FOLLOWED_PERIOD_NS     ? 1
			    : 2 * period >= FOLLOWED_PERIOD_NS ? 2
			    : 4 * period >= FOLLOWED_PERIOD_NS ? 4
							       : 8;

	return follows == PG_FOLLOWS_FULLY ? shared.following.budget_stride
					   : later(shared.following.stride, least);
}

static __always_inline __u64 bucket_time(__u64 bucket)
{
	return bucket >> LATENESS_COUNT_BITS << LATENESS_UNIT_BITS;
}

static __always_inline void count_late(__u64 count, __u64 late_at)
{
	struct pg_following *following = &shared.following;

	if (late_at > following->newest_late_at) {
		following->newest_late_at = late_at;
		following->stride_doubles_at = late_at + stride_step();
		following->stride = 1;
	}
	__sync_fetch_and_add(&following->late, count);
}

static __always_inline void review_by(__u64 time)
{
	for (int attempt = 0; attempt < 4; attempt++) {
		const __u64 at = *(volatile __u64 *)&shared.following.review_at;

		if (at <= time ||
		    __sync_val_compare_and_swap(&shared.following.review_at, at, time) == at)
			return;
	}
}

struct lateness_review {
	__u64 now;
	__u64 next;
};

static long review_bucket(__u32 index, struct lateness_review *review)
{
	__u64 *place = &shared.following.buckets[index % PG_LATENESS_BUCKETS];
	const __u64 bucket = *(volatile __u64 *)place;

	if (!(bucket & LATENESS_COUNT_MASK))
		return 0;
	if (bucket_time(bucket) <= review->now &&
	    __sync_val_compare_and_swap(place, bucket, 0) == bucket)
		count_late(bucket & LATENESS_COUNT_MASK, bucket_time(bucket));
	else
		review->next = earlier(review->next, bucket_time(bucket));
	return 0;
}

/* Brings `late` and `review_at` up to NOW. */
__noinline int pg_review_lateness(__u64 now)
{
	struct lateness_review review = {now, PG_NEVER};

	if (__sync_lock_test_and_set(&shared.following.review_at, PG_NEVER) == PG_NEVER)
		return 0;
	bpf_loop(PG_LATENESS_BUCKETS, review_bucket, &review, 0);
	review_by(review.next);
	return 0;
}

/* For a program that cannot turn following on, and so must leave what is due to one that can. */
static __always_inline void review_alarm(__u64 now)
{
	if (shared.following.review_at > now)
		pg_review_lateness(0);
}

struct bucket_search {
	__u64 time; /* in units */
	__u64 first;
	__u64 ticket;
};

/* If times of many scales have filled the buckets, it shares an earlier one's, and at last any. */
static __always_inline long join_bucket(__u32 attempt, struct bucket_search *search)
{
	const __u64 index = (search->first + attempt / 2) % PG_LATENESS_BUCKETS;
	__u64 *place = &shared.following.buckets[index];
	const __u64 bucket = *(volatile __u64 *)place;
	const __u64 time = bucket >> LATENESS_COUNT_BITS;
	const bool is_free = !(bucket & LATENESS_COUNT_MASK);
	const __u64 joined = is_free ? search->time << LATENESS_COUNT_BITS | 1 : bucket + 1;

	if (!is_free && time != search->time &&
	    attempt < (time < search->time ? LATENESS_ATTEMPTS / 2 : LATENESS_ATTEMPTS * 3 / 4))
		return 0;
	if (__sync_val_compare_and_swap(place, bucket, joined) != bucket)
		return 0;
	search->ticket = (joined & ~LATENESS_COUNT_MASK) | index;
	return 1;
}

/* Returns the ticket. This CPU's pacer is to watch for the time. */
__noinline __u64 pg_expect_late(__u64 late_at, __u64 now)
{
	struct pg_cpu *cpu = this_cpu();

	if (late_at > now && cpu) {
		/* Buckets are a power of two wide, at most a sixteenth of the way there. */
		__u64 width = (late_at - now) >> (LATENESS_UNIT_BITS + 5);

		for (int step = 0; step < 6; step++)
			width |= width >> (1U << step);
		width++;

		struct bucket_search search = {.first =
						       (late_at >> LATENESS_UNIT_BITS) / width + 1};

		search.time = search.first * width;
		if (!join_bucket(0, &search))
			bpf_loop(LATENESS_ATTEMPTS, join_bucket, &search, 0);
		if (search.ticket) {
			cpu->alarm_until = later(cpu->alarm_until, bucket_time(search.ticket));
			review_by(bucket_time(search.ticket));
			barrier();
			if (bucket_time(search.ticket) < cpu->timer_due)
				cpu->alarm_is_unset = 1;
			return search.ticket;
		}
	}
	count_late(1, earlier(late_at, now));
	return LATE_TICKET;
}

static __always_inline long leave_bucket(__u32 attempt, __u64 *ticket)
{
	__u64 *place = &shared.following.buckets[*ticket % PG_LATENESS_BUCKETS];
	const __u64 bucket = *(volatile __u64 *)place;

	if (!(bucket & LATENESS_COUNT_MASK) || (bucket ^ *ticket) >> LATENESS_COUNT_BITS)
		return 1;
	if (__sync_val_compare_and_swap(place, bucket, bucket - 1) != bucket)
		return 0;
	*ticket = 0;
	return 1;
}

__noinline int pg_return_ticket(__u64 ticket)
{
	if (ticket != LATE_TICKET && !leave_bucket(0, &ticket))
		bpf_loop(1 << 16, leave_bucket, &ticket, 0);
	if (!ticket)
		return 0;
	shared.following.needed_until = bpf_ktime_get_ns();
	__sync_fetch_and_add(&shared.following.late, -1);
	return 0;
}

/* The window that holds TICKET needs following no more. It may hold none. */
static __always_inline void following_release(__u64 *ticket)
{
	const __u64 held = *ticket ? __sync_lock_test_and_set(ticket, 0) : 0;

	if (held)
		pg_return_ticket(held);
}

/* A window needs following from LATE_AT, until TICKET is released. The caller then paces. */
static __always_inline void following_expect(__u64 *ticket, __u64 late_at, __u64 now)
{
	const __u64 fresh = late_at == PG_NEVER ? 0 : pg_expect_late(late_at, now);
	const __u64 held = __sync_lock_test_and_set(ticket, fresh);

	if (held)
		pg_return_ticket(held);
}
