#include "stream/before.h"

#include <sys/param.h>

#include "os/clock.h"

/* A window is counted in its epoch within this long of reading its start from the clock. */
#define OPENING_NS (250 * NS_PER_MS)
/* A window that is open for longer gets its history named, so that old mappings can be forgotten.
 */
#define RAW_LIFETIME_NS (20 * NS_PER_S)
/* Room is made for this part of the samples at a time. */
#define EVICTION_DIVISOR 8

static uint64_t less(uint64_t time, uint64_t ns)
{
	return time - MIN(time, ns);
}

static size_t bytes_of(const struct before_buffer *buffer)
{
	return buffer->raw_bytes + buffer->samples.count * sizeof(struct held_sample);
}

static void drop_raw(struct before_buffer *buffer, struct held_sample *held)
{
	buffer->raw_bytes -= held->raw ? held->raw->size : 0;
	record_free(take(held->raw));
}

static void name(struct before_buffer *buffer, struct held_sample *held)
{
	if (!held->raw)
		return;
	buffer->ops->name(buffer, held->raw);
	held->stack = take(held->raw->sample.stack);
	drop_raw(buffer, held);
}

/* NULL if all are named. */
static struct held_sample *oldest_raw(struct before_buffer *buffer)
{
	for (; buffer->named < buffer->samples.count; buffer->named++)
		if (buffer->samples.items[buffer->named].raw)
			return &buffer->samples.items[buffer->named];
	return NULL;
}

static void note_loss(struct before_buffer *buffer, struct interval time)
{
	intervals_add(&buffer->lost, time);
	intervals_add(&buffer->missing, time);
}

/* Drops every sample that lies outside NEEDED. */
static void keep_only(struct before_buffer *buffer, const struct intervals *needed)
{
	size_t count = 0;

	vec_for_each(held, &buffer->samples) {
		if (intervals_cover(needed, held->start, held->start + 1)) {
			buffer->samples.items[count++] = *held;
			continue;
		}
		drop_raw(buffer, held);
		stack_release(held->stack);
	}
	buffer->samples.count = count;
	buffer->named = 0;
	/* This also swallows the stretches that the three sets have there. */
	for (struct interval gone = intervals_first_gap(needed, (struct interval){0, PG_NEVER});
	     gone.start < gone.end;
	     gone = intervals_first_gap(needed, (struct interval){gone.end, PG_NEVER})) {
		note_loss(buffer, gone);
		intervals_add(&buffer->stored, gone);
	}
}

static void make_room(struct before_buffer *buffer)
{
	for (struct held_sample *held;
	     bytes_of(buffer) > buffer->byte_limit / 4 * 3 && (held = oldest_raw(buffer));)
		name(buffer, held);
	if (bytes_of(buffer) <= buffer->byte_limit)
		return;

	struct interval newer = {
		buffer->samples.items[buffer->samples.count / EVICTION_DIVISOR].start + 1,
		PG_NEVER};

	keep_only(buffer, &(struct intervals){&newer, 1, 1});
}

static void add_sample(struct before_buffer *buffer, struct record *record)
{
	const struct sample *sample = &record->sample;
	struct held_sample held = {sample->time, sample->weight, sample->thread,
				   sample->cpu,	 record,	 NULL};
	size_t at = buffer->samples.count;

	buffer->raw_bytes += record->size;
	if (record->urgent)
		name(buffer, &held);
	/* They come nearly in order. */
	vec_push(&buffer->samples, held);
	for (; at && buffer->samples.items[at - 1].start > held.start; at--)
		buffer->samples.items[at] = buffer->samples.items[at - 1];
	buffer->samples.items[at] = held;
	buffer->named = MIN(buffer->named, at);
	make_room(buffer);
}

/* No window that is not yet known opened before SETTLED. */
static void hold_epochs(struct before_buffer *buffer, const struct open_epochs *open,
			uint64_t settled)
{
	const uint64_t end = settled >> open->bits;
	size_t count = 0;

	vec_for_each(epoch, &buffer->held_epochs)
		if (epochs_have(open, *epoch))
			buffer->held_epochs.items[count++] = *epoch;
	buffer->held_epochs.count = count;
	/* Up to the start of the recording, there is nothing to hold. */
	if (!buffer->next_epoch && buffer->missing.count)
		buffer->next_epoch = MIN(buffer->missing.items[0].end >> open->bits, end);
	for (; buffer->next_epoch < end; buffer->next_epoch++)
		if (epochs_have(open, buffer->next_epoch))
			vec_push(&buffer->held_epochs, buffer->next_epoch);
}

static void release(struct before_buffer *buffer, const struct open_epochs *open, uint64_t now)
{
	const bool has_room = bytes_of(buffer) < buffer->byte_limit / 2;
	struct intervals needed = {0};

	hold_epochs(buffer, open, less(now, OPENING_NS + (has_room ? buffer->backdating_ns : 0)));
	vec_for_each(epoch, &buffer->held_epochs)
		intervals_add(&needed,
			      (struct interval){less(*epoch << open->bits, buffer->before_ns),
						(*epoch + 1) << open->bits});
	intervals_add(&needed,
		      (struct interval){less(buffer->next_epoch << open->bits, buffer->before_ns),
					PG_NEVER});
	keep_only(buffer, &needed);
	vec_free(&needed);
	for (struct held_sample *held; (held = oldest_raw(buffer)) &&
				       held->start + buffer->before_ns + RAW_LIFETIME_NS < now;)
		name(buffer, held);
}

void before_add(struct before_buffer *buffer, struct record *record)
{
	switch (record->kind) {
	case RECORD_BEFORE_SAMPLE:
		add_sample(buffer, record);
		return;
	case RECORD_BEFORE_PAUSE:
		intervals_add(&buffer->missing,
			      (struct interval){record->period.from, record->period.until});
		break;
	case RECORD_BEFORE_LOSS:
		if (record->period.from < record->period.until)
			note_loss(buffer,
				  (struct interval){record->period.from, record->period.until});
		break;
	default:
		release(buffer, &record->epochs, record->time);
	}
	record_free(record);
}

static void store(struct before_buffer *buffer, struct interval time)
{
	for (size_t i = time.start ? count_starting_by(&buffer->samples, time.start - 1) : 0;
	     i < buffer->samples.count && buffer->samples.items[i].start < time.end; i++) {
		struct held_sample *held = &buffer->samples.items[i];

		name(buffer, held);
		buffer->ops->store(buffer, &(struct sample){.thread = held->thread,
							    .cpu = held->cpu,
							    .time = held->start,
							    .weight = held->weight,
							    .stack = held->stack});
	}
}

struct before_extent before_keep(struct before_buffer *buffer, uint64_t start)
{
	const struct interval history = {less(start, buffer->before_ns), start};

	for (struct interval new = intervals_first_gap(&buffer->stored, history);
	     new.start < new.end;
	     new = intervals_first_gap(&buffer->stored, (struct interval){new.end, start}))
		store(buffer, new);
	intervals_add(&buffer->stored, history);
	return (struct before_extent){
		start - history.start - intervals_cover(&buffer->missing, history.start, start),
		intervals_cover(&buffer->lost, history.start, start) != 0};
}

void before_forget_stored(struct before_buffer *buffer)
{
	vec_free(&buffer->stored);
}

uint64_t before_oldest_raw(struct before_buffer *buffer)
{
	const struct held_sample *held = oldest_raw(buffer);

	return held ? held->start : PG_NEVER;
}

void before_free(struct before_buffer *buffer)
{
	keep_only(buffer, &(struct intervals){0});
	vec_free(&buffer->samples);
	vec_free(&buffer->held_epochs);
	vec_free(&buffer->lost);
	vec_free(&buffer->missing);
	vec_free(&buffer->stored);
}
