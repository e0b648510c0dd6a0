#include "recorder/rings.h"

#include "recorder/losses.h"
#include "stream/decode.h"
#include "stream/drain.h"

/* Parts of the queue's limit. */
#define BACKLOG_DIVISOR 16
#define TRACKED_DIVISOR 8
/* The loop is woken when a ring is a quarter full. */
#define LATE_FILL 0.4

struct rings {
	struct rings_spec spec;
	bool is_mapped;	       /* and started */
	bool has_tracked_news; /* for the next drain */
	bool has_news;
	struct worker *worker;
	struct subscription subscription;
	struct drain drain;
	struct loss_watch losses;
};

static void take_tracking(struct subscriber *subscriber, const struct tracking *tracking)
{
	struct rings *rings = container_of(subscriber, struct rings, subscription.subscriber);

	gate_track(rings->spec.gate, tracking);
	/* Anyone may load a BPF program, so that alone wakes no rule. */
	rings->has_tracked_news |= tracking->kind != TRACKING_KERNEL_CODE;
	if (rings->drain.tracked.bytes < rings->spec.queue_limit / TRACKED_DIVISOR)
		record_list_add(&rings->drain.tracked, decode_tracking(tracking));
	else
		drain_drop_tracking(&rings->drain);
}

/* The sooner a new file is opened, the surer that it is still there. */
static void flush_tracking(struct subscription *subscription)
{
	struct rings *rings = container_of(subscription, struct rings, subscription);

	if (rings->has_tracked_news)
		rings_drain(rings);
}

static int subscribe(struct rings *rings, struct error *error)
{
	const struct rings_spec *spec = &rings->spec;

	return tracker_subscribe(spec->loop, spec->tracker,
				 gate_rings(spec->gate)->size / spec->tracker_divisor, spec->gate,
				 &rings->subscription, error);
}

static void watch(struct rings *rings, bool watched)
{
	rings->is_mapped = watched;
	rings->drain.sources.count = 0;
	vec_for_each(channel, &gate_rings(rings->spec.gate)->channels) {
		loop_watch(rings->spec.loop, rings->spec.client, (*channel)->fd, watched);
		if (watched)
			vec_push(&rings->drain.sources,
				 (struct drain_source){&(*channel)->ring, (*channel)->kind,
						       (*channel)->cpu});
	}
}

int rings_open(const struct rings_spec *spec, struct rings **out, struct error *error)
{
	*out = xmalloc(sizeof(**out));
	**out = (struct rings){
		.spec = *spec,
		.subscription = {.subscriber = {.target = spec->target, .tell = take_tracking},
				 .flush = flush_tracking},
	};
	return subscribe(*out, error);
}

void rings_start(struct rings *rings, struct worker *worker)
{
	rings->worker = worker;
	/* Processes may have come between the probes' attachment and the subscription. */
	if (rings->spec.target->kind != TARGET_COMMAND)
		gate_track(rings->spec.gate,
			   &(struct tracking){.kind = TRACKING_LOST, .time = now_ns()});
	watch(rings, true);
}

void rings_close(struct rings *rings)
{
	if (!rings)
		return;
	tracker_unsubscribe(&rings->subscription);
	drain_free(&rings->drain);
	free(rings);
}

static size_t room_below(size_t limit, size_t queued)
{
	return queued < limit ? limit - queued : 0;
}

void rings_drain(struct rings *rings)
{
	if (!rings->is_mapped)
		return;

	const size_t limit = rings->spec.queue_limit;
	const size_t queued = worker_queued_bytes(rings->worker);
	const struct drain_room room = {room_below(limit, queued),
					room_below(limit + limit / 2, queued)};
	struct drain *drain = &rings->drain;
	struct record_list records = {0};

	if (queued > limit / BACKLOG_DIVISOR || drain->fullest > LATE_FILL)
		loop_fell_behind(rings->spec.loop);

	const uint64_t horizon = tracker_drain(rings->subscription.tracker);

	drain->fullest = 0;
	drain_until(drain, horizon, room, &records);
	rings->losses.saw_full_ring |= drain->fullest > 0.5;
	rings->losses.saw_full_queue |= records.bytes >= room.for_stacks;
	rings->has_news |= rings->has_tracked_news;
	for (const struct record *at = records.first; at && !rings->has_news; at = at->next)
		rings->has_news = at->kind != RECORD_TRACKING;
	rings->has_tracked_news = false;
	worker_submit(rings->worker, &records);
}

bool rings_have_news(const struct rings *rings)
{
	return rings->has_news;
}

void rings_account(struct rings *rings, struct counters *counters, uint64_t now)
{
	rings->has_news = false;
	counters_add(counters, &rings->drain.counters);
	counters->value[COUNTER_TRACKING_LOST] += rings->subscription.lost;

	const char *advice = losses_explain(&rings->losses, counters, loop_health(rings->spec.loop),
					    worker_thread(rings->worker), now);

	if (advice)
		notify(rings->spec.notifier, "%s", advice);
}

bool rings_are_mapped(const struct rings *rings)
{
	return rings->is_mapped;
}

bool rings_are_stale(const struct rings *rings)
{
	return rings->is_mapped &&
	       rings->spec.tracker.cpu_changes != loop_cpu_changes(rings->spec.loop);
}

void rings_renew(struct rings *rings)
{
	struct error error;

	if (rings_are_stale(rings))
		rings_unmap(rings);
	if (rings->is_mapped)
		return;
	rings->spec.tracker.cpu_changes = loop_cpu_changes(rings->spec.loop);
	if (gate_map(rings->spec.gate, &error) || subscribe(rings, &error)) {
		gate_unmap(rings->spec.gate);
		notify(rings->spec.notifier, "not sampling until this is mended: %s", error.text);
		return;
	}
	watch(rings, true);
	take_tracking(&rings->subscription.subscriber,
		      &(struct tracking){.kind = TRACKING_LOST, .time = now_ns()});
	rings_drain(rings);
}

void rings_unmap(struct rings *rings)
{
	if (!rings->is_mapped)
		return;
	rings_drain(rings);
	tracker_unsubscribe(&rings->subscription);
	watch(rings, false);
	gate_unmap(rings->spec.gate);
}
