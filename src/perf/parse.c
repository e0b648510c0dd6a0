#include "perf/parse.h"
#include "arch/machine.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

struct record_cursor {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static struct record_cursor body_of(const struct perf_event_header *record)
{
	const bool failed = record->size < sizeof(*record);

	return (struct record_cursor){(const uint8_t *)(record + 1),
				      failed ? 0 : record->size - sizeof(*record), failed};
}

static const void *take_items(struct record_cursor *cursor, uint64_t count, size_t size)
{
	const uint8_t *items = cursor->at;

	if (cursor->failed || count > cursor->left / size) {
		cursor->failed = true;
		return NULL;
	}
	cursor->at += count * size;
	cursor->left -= count * size;
	return items;
}

static uint64_t take_u64(struct record_cursor *cursor)
{
	const uint64_t *word = take_items(cursor, 1, sizeof(*word));

	return word ? *word : 0;
}

static uint32_t take_u32(struct record_cursor *cursor)
{
	const uint32_t *word = take_items(cursor, 1, sizeof(*word));

	return word ? *word : 0;
}

static const char *take_name(struct record_cursor *cursor)
{
	cursor->failed |= !memchr(cursor->at, 0, cursor->left);
	return (const char *)cursor->at;
}

uint64_t ring_time(const struct ring *ring, enum channel_kind kind)
{
	const struct perf_event_header *header = ring_peek(ring);

	if (kind == CHANNEL_TRACKING && header->type != PERF_RECORD_SAMPLE)
		return ring_word(ring, header->size - sizeof(uint64_t));
	return header->type == PERF_RECORD_SAMPLE ? ring_word(ring, sizeof(*header)) : 0;
}

static void take_chain(struct record_cursor *cursor, struct perf_sample *sample)
{
	const uint64_t count = take_u64(cursor);
	const uint64_t *chain = take_items(cursor, count, sizeof(*chain));

	for (size_t marker = 0, end; chain && marker < count; marker = end) {
		for (end = marker + 1; end < count && chain[end] < PERF_CONTEXT_MAX;)
			end++;
		if (chain[marker] == PERF_CONTEXT_KERNEL) {
			sample->kernel = chain + marker + 1;
			sample->kernel_count = end - marker - 1;
		} else if (chain[marker] == PERF_CONTEXT_USER) {
			sample->user = chain + marker + 1;
			sample->user_count = end - marker - 1;
		}
	}
}

static void take_user_state(struct record_cursor *cursor, struct perf_sample *sample)
{
	const uint64_t abi = take_u64(cursor);
	const uint64_t *registers =
		take_items(cursor, abi ? REGISTER_COUNT : 0, sizeof(*registers));
	const uint64_t reserved = take_u64(cursor);

	sample->registers = abi == PERF_SAMPLE_REGS_ABI_64 ? registers : NULL;
	if (!reserved)
		return;
	cursor->failed |= reserved % sizeof(uint64_t) != 0;
	sample->memory = take_items(cursor, reserved, 1);
	sample->memory_size = take_u64(cursor);
	cursor->failed |= sample->memory_size > reserved;
}

bool parse_sample(const struct perf_event_header *record, enum channel_kind kind,
		  struct perf_sample *sample)
{
	struct record_cursor cursor = body_of(record);

	*sample = (struct perf_sample){.time = take_u64(&cursor)};
	if (record->type != PERF_RECORD_SAMPLE)
		return false;
	if (kind == CHANNEL_STACKS)
		take_chain(&cursor, sample);
	sample->payload_size = take_u32(&cursor);
	sample->payload = take_items(&cursor, sample->payload_size, 1);
	cursor.failed |= (sizeof(uint32_t) + sample->payload_size) % sizeof(uint64_t) != 0;
	if (kind == CHANNEL_STACKS && cursor.left)
		take_user_state(&cursor, sample);
	return !cursor.failed;
}

static void take_mapping(struct record_cursor *cursor, struct tracking *tracking)
{
	tracking->kind = TRACKING_MMAP;
	tracking->pid = take_u32(cursor);
	tracking->tid = take_u32(cursor);
	tracking->start = take_u64(cursor);
	tracking->length = take_u64(cursor);
	tracking->file_offset = take_u64(cursor);

	const uint32_t major = take_u32(cursor);

	tracking->device = makedev(major, take_u32(cursor));
	tracking->inode = take_u64(cursor);
	tracking->generation = take_u64(cursor);
	tracking->executable = take_u32(cursor) & PROT_EXEC;
	take_u32(cursor);
	tracking->name = take_name(cursor);
}

static bool take_kernel_code(struct record_cursor *cursor, struct tracking *tracking)
{
	tracking->kind = TRACKING_KERNEL_CODE;
	tracking->start = take_u64(cursor);
	tracking->length = take_u32(cursor);

	const uint32_t flags = take_u32(cursor) >> 16;

	tracking->name = take_name(cursor);
	return !(flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
}

bool parse_tracking(const struct perf_event_header *record, struct tracking *tracking)
{
	struct record_cursor cursor = body_of(record);

	if (cursor.left < sizeof(uint64_t) || cursor.left % sizeof(uint64_t))
		return false;
	cursor.left -= sizeof(uint64_t);
	*tracking = (struct tracking){.time = *(const uint64_t *)(cursor.at + cursor.left)};
	switch (record->type) {
	case PERF_RECORD_MMAP2:
		/* Another reader may have got it flagged as holding a build id. It does not. */
		take_mapping(&cursor, tracking);
		break;
	case PERF_RECORD_COMM:
		tracking->kind = TRACKING_EXEC;
		tracking->pid = take_u32(&cursor);
		tracking->tid = take_u32(&cursor);
		tracking->name = take_name(&cursor);
		return record->misc & PERF_RECORD_MISC_COMM_EXEC && !cursor.failed;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		tracking->kind = record->type == PERF_RECORD_FORK ? TRACKING_FORK : TRACKING_EXIT;
		tracking->pid = take_u32(&cursor);
		tracking->parent_pid = take_u32(&cursor);
		tracking->tid = take_u32(&cursor);
		break;
	case PERF_RECORD_KSYMBOL:
		return take_kernel_code(&cursor, tracking) && !cursor.failed;
	case PERF_RECORD_LOST:
		tracking->kind = TRACKING_LOST;
		break;
	default:
		return false;
	}
	return !cursor.failed;
}
