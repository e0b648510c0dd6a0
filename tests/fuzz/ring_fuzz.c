/*
 * Any bytes in a ring's records decode to records that own all that they point to.
 * An input is a word that places the rings' start, then records. Each one's misc field picks a
 * ring.
 */
#include <string.h>

#include "../support/memory_ring.h"
#include "stream/drain.h"
#include "arch/machine.h"

#define RING_SIZE 8192

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_within(const struct record *record, const void *part, size_t size)
{
	const size_t offset = (uintptr_t)part - (uintptr_t)record;

	if (size &&
	    (offset < sizeof(*record) || offset > record->size || size > record->size - offset))
		abort();
}

static void require_text(const struct record *record, const char *text)
{
	if (text)
		require_within(record, text, strlen(text) + 1);
}

static void inspect(const struct record *record)
{
	const struct raw_stack *raw = &record->raw;

	require_within(record, raw->kernel, raw->kernel_count * sizeof(uint64_t));
	require_within(record, raw->user, raw->user_count * sizeof(uint64_t));
	require_within(record, raw->registers,
		       raw->registers ? REGISTER_COUNT * sizeof(uint64_t) : 0);
	require_within(record, raw->returns, raw->uprobes.return_count * sizeof(struct pg_return));
	require_within(record, raw->memory, raw->memory_size);
	if (record->kind == RECORD_WINDOW)
		require_text(record, record->ending.window.label);
	if (record->kind == RECORD_TRACKING)
		require_text(record, record->tracking.name);
}

/* The kernel can be trusted with one thing: a record's size is true, and a multiple of 8. */
static void fill(const struct ring rings[3], uint64_t *words, size_t count)
{
	for (size_t at = 1, length; at < count; at += length) {
		struct perf_event_header *header = (struct perf_event_header *)&words[at];

		length = header->size / 8 ?: 1;
		length = length < count - at ? length : count - at;
		header->size = length * 8;
		memory_ring_write(&rings[(header->misc & 0xff) % 3], header);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const enum channel_kind kinds[] = {CHANNEL_STACKS, CHANNEL_NOTES, CHANNEL_TRACKING};
	auto_free uint64_t *words = xcalloc(size / 8 + 1, 8);
	struct record_list out = {0};
	struct drain drain = {0};
	struct ring rings[3];

	memcpy(words, data, size);
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++) {
		rings[i] = memory_ring_new(RING_SIZE, words[0] & ~7ULL);
		vec_push(&drain.sources, (struct drain_source){&rings[i], kinds[i], 0});
	}
	fill(rings, words, size / 8);
	drain_until(&drain, INT64_MAX,
		    (struct drain_room){words[0] & 1 ? 0 : SIZE_MAX, words[0] & 2 ? 0 : SIZE_MAX},
		    &out);
	for (const struct record *record = out.first; record; record = record->next)
		inspect(record);
	record_list_free(&out);
	drain_free(&drain);
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		memory_ring_free(&rings[i]);
	return 0;
}
