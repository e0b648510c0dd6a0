#include "gate/sweep.h"

#include <sys/param.h>

#include "os/clock.h"

#define MOST_ATTEMPTS 100
#define REST_PER_SLEEPER_NS (5 * NS_PER_MS)
#define BYTES_PER_WINDOW (sizeof(struct pg_stuck) + sizeof(struct pg_labelled_window))

/* The loader reads and unwinds each one's stack, so it is done seldom. */
static void describe_sleepers(struct sweeper *sweeper, struct pg_sweep request)
{
	uint64_t count = 0;

	request.describes_sleepers = true;
	for (uint32_t left = 0; !left; count += request.allowance - left) {
		sweeper->drain(sweeper->context);
		left = object_sweep(sweeper->object, request).allowance;
	}
	sweeper->sleepers_due = request.time + MAX(NS_PER_S, count * REST_PER_SLEEPER_NS);
}

/* Returns the earliest deadline of the windows left. */
static uint64_t sweep(struct sweeper *sweeper, struct pg_sweep request)
{
	struct pg_sweep answer;

	request.allowance = 1 + sweeper->ring_size / 2 / BYTES_PER_WINDOW;
	do {
		sweeper->drain(sweeper->context);
		request.may_await_sleepers =
			request.end != PG_END_ABANDONED && request.time >= sweeper->sleepers_due;
		answer = object_sweep(sweeper->object, request);
		if (answer.awaits_sleepers)
			describe_sleepers(sweeper, request);
	} while (!answer.allowance || answer.awaits_sleepers);
	return answer.next_deadline;
}

/* A trigger that was already running may open a window behind the sweep, so it repeats. */
void sweep_all(struct sweeper *sweeper, enum pg_end end)
{
	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		sweep(sweeper, (struct pg_sweep){.time = now_ns(), .end_all = true, .end = end});

		const struct pg_counts counts = object_counts(sweeper->object);

		if (counts.opened == counts.ended)
			return;
	}
}

void sweep_open_manual(struct sweeper *sweeper)
{
	sweep(sweeper, (struct pg_sweep){.time = now_ns(), .open_manual = true});
}

void sweep_close_manual(struct sweeper *sweeper)
{
	sweep(sweeper,
	      (struct pg_sweep){.time = now_ns(), .end = PG_END_CLOSE, .end_manual = true});
}

void sweep_overdue(struct sweeper *sweeper, bool any_open, uint64_t now)
{
	/* A request can end long before its deadline, and a rule of them has no other windows due.
	 */
	if (sweeper->object->listener_scan) {
		if (any_open)
			sweep(sweeper, (struct pg_sweep){.time = now, .requests_only = true});
		return;
	}
	if (!sweeper->lifetime_ns || now < sweeper->due)
		return;

	const uint64_t next = any_open ? sweep(sweeper, (struct pg_sweep){.time = now}) : PG_NEVER;

	sweeper->due = MIN(next, now + sweeper->lifetime_ns);
}
