#include "recorder/rings.h"

#include "recorder/decode.h"

static void count_tracking_loss(struct session *session)
{
	uint64_t lost = session->past_tracking_lost;

	vec_for_each(lane, &session->gate->lanes.all)
		lost += channel_lost(&lane->channels[LANE_TRACKING]);
	session->drain.counters.value[COUNTER_TRACKING_LOST] = lost;
	session->drain.saw_tracking_loss = false;
}

static void submit(struct session *session, struct record_list *records)
{
	struct record_list wanted = {0};

	for (struct record *record; (record = record_list_take(records));) {
		if (record->kind == RECORD_TRACKING) {
			if (!lineage_admits(&session->lineage, &record->tracking)) {
				record_free(record);
				continue;
			}
			follower_tell(session->gate->follower, &record->tracking);
		}
		record_list_add(&wanted, record);
	}
	session->has_news |= wanted.first != NULL;
	worker_submit(session->worker, &wanted);
}

void rings_drain(struct session *session, size_t room)
{
	struct record_list records = {0};

	drain_until(&session->drain, now_ns(), room, &records);
	if (session->drain.saw_tracking_loss)
		count_tracking_loss(session);
	submit(session, &records);
}

void rings_watch(struct session *session, bool watched)
{
	static const enum channel_kind kinds[LANE_DRAINED] = {[LANE_STACKS] = CHANNEL_STACKS,
							      [LANE_NOTES] = CHANNEL_NOTES,
							      [LANE_TRACKING] = CHANNEL_TRACKING};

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
	rings_drain(session, SIZE_MAX);
	count_tracking_loss(session);
	session->past_tracking_lost = session->drain.counters.value[COUNTER_TRACKING_LOST];
	rings_watch(session, false);
	gate_unmap(session->gate);
}

void rings_map(struct session *session)
{
	struct record_list records = {0};
	struct error error;

	if (gate_map(session->gate, &error)) {
		notify(session->notifier, "not sampling until this is mended: %s", error.text);
		return;
	}
	rings_watch(session, true);
	record_list_add(&records, decode_tracking(&(struct tracking){.kind = TRACKING_LOST,
								     .time = now_ns()}));
	submit(session, &records);
}
