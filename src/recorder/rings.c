#include "recorder/rings.h"

#include "stream/decode.h"

/* Parts of the queue's limit. */
#define BACKLOG_DIVISOR 16
#define TRACKED_DIVISOR 8
/* The loop is woken when a ring is a quarter full. */
#define LATE_FILL 0.4

static struct session *session_of(struct subscription *subscription)
{
	return container_of(subscription, struct session, subscription);
}

static void take_tracking(struct subscriber *subscriber, const struct tracking *tracking)
{
	struct session *session = container_of(subscriber, struct session, subscription.subscriber);

	attacher_tell(session->gate->attacher, tracking);
	/* Anyone may load a BPF program, so that alone wakes no rule. */
	session->has_tracked_news |= tracking->kind != TRACKING_KERNEL_CODE;
	if (session->drain.tracked.bytes < session->queue_limit / TRACKED_DIVISOR)
		record_list_add(&session->drain.tracked, decode_tracking(tracking));
	else
		drain_drop_tracking(&session->drain);
}

/* The sooner a new file is opened, the surer that it is still there. */
static void flush_tracking(struct subscription *subscription)
{
	struct session *session = session_of(subscription);

	if (session->mapped && session->has_tracked_news)
		rings_drain(session);
}

int rings_subscribe(struct session *session, struct error *error)
{
	session->subscription.subscriber =
		(struct subscriber){.target = &session->gate->target, .tell = take_tracking};
	session->subscription.flush = flush_tracking;
	return tracker_subscribe(session->loop, session->gate, session->cpu_changes,
				 &session->subscription, error);
}

static size_t room_below(size_t limit, size_t queued)
{
	return queued < limit ? limit - queued : 0;
}

void rings_drain(struct session *session)
{
	if (!session->mapped)
		return;

	const size_t limit = session->queue_limit;
	const size_t queued = worker_queued_bytes(session->worker);
	const struct drain_room room = {room_below(limit, queued),
					room_below(limit + limit / 2, queued)};
	struct drain *drain = &session->drain;
	struct record_list records = {0};

	if (queued > limit / BACKLOG_DIVISOR || drain->fullest > LATE_FILL)
		loop_fell_behind(session->loop);

	const uint64_t horizon = tracker_drain(session->subscription.tracker);

	drain->fullest = 0;
	drain_until(drain, horizon, room, &records);
	session->losses.saw_full_ring |= drain->fullest > 0.5;
	session->losses.saw_full_queue |= records.bytes >= room.for_stacks;
	session->has_news |= session->has_tracked_news;
	for (const struct record *at = records.first; at && !session->has_news; at = at->next)
		session->has_news = at->kind != RECORD_TRACKING;
	session->has_tracked_news = false;
	worker_submit(session->worker, &records);
}

void rings_watch(struct session *session, bool watched)
{
	static const enum channel_kind kinds[LANE_DRAINED] = {
		[LANE_STACKS] = CHANNEL_STACKS, [LANE_NOTES] = CHANNEL_NOTES};

	session->mapped = watched;
	session->drain.sources.count = 0;
	vec_for_each(lane, &session->gate->lanes.all) {
		for (int i = 0; i < LANE_DRAINED; i++) {
			loop_watch(session->loop, &session->client, lane->channels[i].fd, watched);
			if (watched)
				vec_push(&session->drain.sources,
					 (struct drain_source){&lane->channels[i].ring, kinds[i],
							       lane->cpu});
		}
	}
}

void rings_unmap(struct session *session)
{
	if (!session->mapped)
		return;
	rings_drain(session);
	tracker_unsubscribe(&session->subscription);
	rings_watch(session, false);
	gate_unmap(session->gate);
}

void rings_map(struct session *session)
{
	struct error error;

	if (gate_map(session->gate, &error) || rings_subscribe(session, &error)) {
		gate_unmap(session->gate);
		notify(session->notifier, "not sampling until this is mended: %s", error.text);
		return;
	}
	rings_watch(session, true);
	take_tracking(&session->subscription.subscriber,
		      &(struct tracking){.kind = TRACKING_LOST, .time = now_ns()});
	rings_drain(session);
}

void rings_explain_losses(struct session *session, uint64_t now)
{
	const uint64_t *counter = session->totals.counters.value;
	const pid_t draining = loop_thread(session->loop);
	const pid_t capturing = worker_thread(session->worker);
	const struct loss_watch before = session->losses;

	session->losses = (struct loss_watch){
		.since = now,
		.lost = counter[COUNTER_SAMPLES_LOST] + counter[COUNTER_WAITS_LOST] +
			counter[COUNTER_WINDOWS_LOST],
		.missed_ticks = loop_missed_ticks(session->loop),
		.draining = thread_times_of(draining),
		.capturing = thread_times_of(capturing),
	};
	/* A full table or a CPU that has just come online is no reason for any advice. */
	if (session->losses.lost == before.lost ||
	    (!before.saw_full_ring && !before.saw_full_queue))
		return;

	const bool in_queue = before.saw_full_queue;
	const struct thread_times from = in_queue ? before.capturing : before.draining;
	const struct thread_times to =
		in_queue ? session->losses.capturing : session->losses.draining;
	const struct loss loss = {
		.in_queue = in_queue,
		.elapsed_ns = now - before.since,
		.spent = {to.running_ns - from.running_ns, to.runnable_ns - from.runnable_ns},
		.is_runnable = in_queue && process_status_of(capturing).is_runnable,
		.missed_ticks = session->losses.missed_ticks != before.missed_ticks,
		.has_real_time = loop_has_real_time(session->loop),
	};

	notify(session->notifier, "%s", advice_for(&loss));
}
