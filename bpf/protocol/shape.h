/* Writing a shape, and sealing it once nothing in it can be a secret. */
#pragma once

#include "protocol.h"
#include "words.h"

/* Leaves room for the dots that mark a cut, and for the terminator. */
#define SHAPE_ROOM (SHAPE_SIZE - 4)

INLINE void shape_clear(struct shape *shape)
{
	shape->size = 0;
	shape->is_cut = false;
}

/* Adds the first COUNT bytes of WORD, or as many as fit. */
INLINE void shape_add(struct shape *shape, __u64 word, __u32 count)
{
	const __u32 size = shape->size;

	store_word(shape->text + bounded(size, SHAPE_SIZE), word);
	shape->size = size + count;
	if (size + count > SHAPE_ROOM) {
		shape->size = SHAPE_ROOM;
		shape->is_cut = true;
	}
}

#define SHAPE_ADD(shape, text) shape_add(shape, WORD(text), sizeof(text) - 1)

INLINE __u8 shape_byte(const struct shape *shape, __u32 at)
{
	return shape->text[bounded(at, SHAPE_SIZE)];
}

/* A cut may have split a character of UTF-8, so the last one goes unless it is ASCII. */
VERIFIED_ONCE int pg_shape_mark_cut(struct shape *shape)
{
	if (!shape)
		return 0;
	for (int i = 0; i < 4 && shape->size; i++) {
		const __u8 last = shape_byte(shape, shape->size - 1);

		if (last >= 0x80)
			shape->size--;
		if ((last & 0xc0) != 0x80)
			break;
	}
	for (int i = 0; i < 3 && shape->size && shape_byte(shape, shape->size - 1) == '.'; i++)
		shape->size--;
	store_word(shape->text + bounded(shape->size, SHAPE_SIZE), WORD("..."));
	shape->size += 3;
	shape->is_cut = false;
	return 0;
}

/* Clears what follows the text, which may be anything, and takes the hash. */
VERIFIED_ONCE int pg_shape_hash(struct shape *shape)
{
	__u64 hash = 0;
	__u32 at = 0;

	if (!shape)
		return 0;
	store_word(shape->text + bounded(shape->size, SHAPE_SIZE), 0);
	for (; at < SHAPE_SIZE && at < shape->size; at += 8)
		hash = hash_add(hash, load_word(shape->text + at));
	for (; at < sizeof(shape->text); at += 8)
		store_word(shape->text + at, 0);
	shape->hash = hash | 1;
	return 0;
}

INLINE void shape_seal(struct shape *shape)
{
	if (shape->is_cut)
		pg_shape_mark_cut(shape);
	pg_shape_hash(shape);
}

INLINE void publish_shape(struct protocol_scratch *scratch, const struct shape *shape)
{
	scratch->shape = *shape;
	scratch->events |= PROTOCOL_SHAPED;
}

INLINE void publish_draft(struct protocol_state *state, struct protocol_scratch *scratch)
{
	shape_seal(&state->draft);
	publish_shape(scratch, &state->draft);
}
