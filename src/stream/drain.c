#include "stream/drain.h"

#include <sys/param.h>

#include "stream/decode.h"

static struct record *read_tracking(struct drain *drain, const struct perf_event_header *header,
				    const struct record_list *out)
{
	struct perf_sample sample;
	struct tracking tracking;

	if (header->type == PERF_RECORD_SAMPLE)
		return parse_sample(header, CHANNEL_NOTES, &sample) ? decode_arrival(&sample)
								    : NULL;
	if (!parse_tracking(header, &tracking))
		return NULL;
	drain->saw_tracking_loss |= tracking.kind == TRACKING_LOST;
	/* A record that waits in OUT may change what is wanted. */
	if (drain->wants && !out->first && !drain->wants(drain, &tracking))
		return NULL;
	return decode_tracking(&tracking);
}

static void widen(struct period *period, struct period more)
{
	if (!more.from)
		return;
	period->from = period->from ? MIN(period->from, more.from) : more.from;
	period->until = MAX(period->until, more.until);
}

void drain_note_gap(struct drain *drain, struct period gap)
{
	widen(&drain->gap, gap);
}

static void add_gap(struct drain *drain, uint64_t time, struct record_list *out)
{
	if (!drain->gap.from)
		return;

	struct record *record = record_new(RECORD_GAP, time, 0);

	record->period = drain->gap;
	drain->gap = (struct period){0};
	record_list_add(out, record);
}

static struct record *drop_sample(struct drain *drain, const struct perf_sample *sample,
				  const struct record *previous)
{
	const struct lost_moment lost = decode_loss(sample);
	struct record *loss = lost.record;

	/* It counts only if a kept window turns out to need it. */
	if (lost.before_from) {
		widen(&drain->before_lost, (struct period){lost.before_from, sample->time});
		return NULL;
	}
	drain->counters.value[lost.is_wait ? COUNTER_WAITS_LOST : COUNTER_SAMPLES_LOST]++;
	drain_note_gap(drain, (struct period){lost.gap_from, sample->time});
	if (loss && previous && previous->kind == RECORD_LOSS && previous->token == loss->token)
		record_free(take(loss));
	return loss;
}

/* Returns the oldest record of SOURCE, with any at `next`, or NULL if there is nothing to add to
 * OUT. */
static struct record *read_record(struct drain *drain, const struct drain_source *source,
				  struct drain_room room, const struct record_list *out)
{
	const struct perf_event_header *header = ring_record(source->ring, drain->scratch);
	struct perf_sample sample;

	if (source->kind == CHANNEL_TRACKING)
		return read_tracking(drain, header, out);
	drain->counters.value[COUNTER_THROTTLES] += header->type == PERF_RECORD_THROTTLE;
	/* BPF has already counted what a LOST record here would tell. */
	if (header->type != PERF_RECORD_SAMPLE)
		return NULL;

	const bool parsed = parse_sample(header, source->kind, &sample);

	if (parsed && source->kind == CHANNEL_STACKS && out->bytes >= room.for_stacks)
		return drop_sample(drain, &sample, out->last);

	struct record *record = parsed ? decode_sample(&sample, source->cpu) : NULL;

	drain->counters.value[COUNTER_SAMPLES_LOST] += !record;
	return record;
}

static void drop_tracking(struct drain *drain)
{
	drain->counters.value[COUNTER_TRACKING_LOST]++;
	drain->owes_loss_record = true;
}

static void drop(struct drain *drain, struct record *record)
{
	uint64_t *counter = drain->counters.value;

	counter[COUNTER_SAMPLES_LOST] += record->kind == RECORD_SAMPLE;
	counter[COUNTER_WAITS_LOST] += record->kind == RECORD_WAIT;
	/* BPF has counted a baseline window as too fast. */
	counter[COUNTER_WINDOWS_LOST] += record->kind == RECORD_WINDOW &&
					 record->ending.verdict == VERDICT_KEEP &&
					 !record->ending.window.baseline;
	if (record->kind == RECORD_TRACKING)
		drop_tracking(drain);
	else if (record->kind != RECORD_WINDOW)
		drain->dropped_until = record->time;
	record_free(record);
}

static void drop_followed(struct drain *drain, struct record *record)
{
	uint64_t from = record->time;

	if (record->kind == RECORD_THREAD_WAIT)
		from = record->thread_wait.ran_from ?: record->wait.start;
	drain->counters.value[record->kind == RECORD_THREAD_SAMPLE ? COUNTER_SAMPLES_LOST
								   : COUNTER_WAITS_LOST]++;
	drain_note_gap(drain, (struct period){from, record->time});
	record_free(record);
}

static void add(struct drain *drain, struct record *record, struct drain_room room,
		struct record_list *out)
{
	const bool is_window = record->kind == RECORD_WINDOW;
	/* Without the edges of following, no gap could be placed. */
	const bool is_edge = record->kind == RECORD_FOLLOWING;

	if (record_is_of_following(record) && !is_edge && out->bytes >= room.for_stacks) {
		drop_followed(drain, record);
		return;
	}
	/* A window that is already in the capture must end there. */
	if (out->bytes >= room.for_anything && !is_edge &&
	    !(is_window && record->token == drain->manual_token)) {
		drop(drain, record);
		return;
	}
	if (is_window && record->ending.verdict == VERDICT_STILL_OPEN)
		drain->manual_token = record->token;
	/* There was no room to say whose records were dropped. */
	if (is_window && record->ending.window.start < drain->dropped_until)
		record->ending.window.lost_samples = true;
	if (drain->owes_loss_record)
		record_list_add(out, decode_tracking(&(struct tracking){.kind = TRACKING_LOST,
									.time = record->time}));
	drain->owes_loss_record = false;
	if (is_window || record_is_of_following(record))
		add_gap(drain, record->time, out);
	record_list_add(out, record);
}

static void add_tracked(struct drain *drain, uint64_t until, struct drain_room room,
			struct record_list *out)
{
	while (drain->tracked.first && drain->tracked.first->time <= until)
		add(drain, record_list_take(&drain->tracked), room, out);
}

static struct drain_head head_of(const struct drain_source *source)
{
	const struct ring *ring = source->ring;

	return (struct drain_head){ring_peek(ring) ? ring_time(ring, source->kind) : UINT64_MAX,
				   source};
}

static void heap_push(struct drain *drain, struct drain_head head)
{
	size_t at = drain->heap.count;

	vec_push(&drain->heap, head);
	for (; at && drain->heap.items[(at - 1) / 2].time > head.time; at = (at - 1) / 2)
		drain->heap.items[at] = drain->heap.items[(at - 1) / 2];
	drain->heap.items[at] = head;
}

static void heap_replace_oldest(struct drain *drain, struct drain_head head)
{
	struct drain_head *heap = drain->heap.items;
	const size_t count = drain->heap.count;
	size_t at = 0;

	for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
		if (child + 1 < count)
			child += heap[child + 1].time < heap[child].time;
		if (head.time <= heap[child].time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = head;
}

void drain_until(struct drain *drain, uint64_t horizon, struct drain_room room,
		 struct record_list *out)
{
	if (!drain->scratch)
		drain->scratch = xmalloc(sizeof(*drain->scratch));
	vec_for_each(source, &drain->sources) {
		struct ring *ring = source->ring;

		ring_refresh(ring);
		drain->fullest =
			MAX(drain->fullest, (double)(ring->head - ring->tail) / (double)ring->size);

		const struct drain_head head = head_of(source);

		if (head.time <= horizon)
			heap_push(drain, head);
	}
	while (drain->heap.count) {
		const struct drain_head oldest = drain->heap.items[0];

		add_tracked(drain, oldest.time, room, out);

		struct record *record = read_record(drain, oldest.source, room, out);

		for (struct record *next; record; record = next) {
			next = record->next;
			add(drain, record, room, out);
		}
		ring_advance(oldest.source->ring);

		struct drain_head next = head_of(oldest.source);

		/* The source is done, and the heap's last takes its place. */
		if (next.time > horizon)
			next = drain->heap.items[--drain->heap.count];
		heap_replace_oldest(drain, next);
	}
	add_tracked(drain, horizon, room, out);
}

void drain_free(struct drain *drain)
{
	vec_free(&drain->sources);
	record_list_free(&drain->tracked);
	vec_free(&drain->heap);
	free(take(drain->scratch));
}
