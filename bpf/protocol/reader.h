/*
 * The bytes of one read or send, copied a chunk at a time, and only where a parser looks at them.
 * A parser is called with at least one byte in the chunk, unless it asked to resume.
 */
#pragma once

#include "protocol.h"
#include "words.h"

#ifdef __bpf__
INLINE bool copy_bytes(void *to, __u64 size, __u64 address)
{
	return !((__s64)address < 0 ? bpf_probe_read_kernel(to, size, (void *)address)
				    : bpf_probe_read_user(to, size, (void *)address));
}
#else
INLINE bool copy_bytes(void *to, __u64 size, __u64 address)
{
	__builtin_memcpy(to, (void *)address, size);
	return true;
}
#endif

INLINE void reader_start(struct protocol_scratch *scratch)
{
	const struct protocol_bytes *bytes = &scratch->bytes;

	scratch->at = scratch->end = scratch->events = 0;
	scratch->left = bytes->size;
	scratch->next = bytes->address;
	scratch->contiguous = bytes->vectors ? 0 : bytes->size;
}

INLINE void reader_stop(struct protocol_scratch *scratch)
{
	scratch->at = scratch->end = scratch->left = 0;
}

INLINE void reader_advance(struct protocol_scratch *scratch, __u32 count)
{
	if (scratch->next)
		scratch->next += count;
	scratch->contiguous -= count;
	scratch->left -= count;
}

INLINE void reader_next_vector(struct protocol_scratch *scratch)
{
	struct protocol_bytes *bytes = &scratch->bytes;
	__u64 vector[2] = {};

	if (!bytes->vectors || !bytes->address ||
	    !copy_bytes(vector, sizeof(vector), bytes->address)) {
		scratch->next = 0;
		scratch->contiguous = scratch->left;
		return;
	}
	bytes->address += sizeof(vector);
	bytes->vectors--;
	scratch->next = vector[0];
	scratch->contiguous = at_most(vector[1], scratch->left);
}

enum reader_result {
	READER_AGAIN,
	READER_READY,
	READER_AT_END,
	READER_BLIND, /* the parser needs bytes that cannot be seen */
};

/* Makes one move towards the next byte that the parser needs. */
INLINE enum reader_result reader_move(struct protocol_stream *stream,
				      struct protocol_scratch *scratch)
{
	const __u32 in_chunk = at_most(stream->skip, scratch->end - scratch->at);

	scratch->at += in_chunk;
	stream->skip -= in_chunk;
	if (stream->skip) {
		const bool is_all = stream->skip >= scratch->left;
		const __u32 count =
			is_all ? scratch->left : at_most(stream->skip, scratch->contiguous);

		reader_advance(scratch, count);
		stream->skip -= count;
	}
	if (!stream->skip && (stream->resumes || scratch->at < scratch->end))
		return READER_READY;
	if (!scratch->left)
		return READER_AT_END;
	if (!scratch->contiguous) {
		reader_next_vector(scratch);
		return READER_AGAIN;
	}

	const __u64 size = bounded(at_most(scratch->contiguous, PROTOCOL_CHUNK_SIZE) - 1,
				   PROTOCOL_CHUNK_SIZE) +
			   1;

	if (!scratch->next || !copy_bytes(scratch->chunk, size, scratch->next))
		return READER_BLIND;
	reader_advance(scratch, size);
	scratch->at = 0;
	scratch->end = size;
	return READER_READY;
}

INLINE __u32 bytes_in_chunk(const struct protocol_scratch *scratch)
{
	return scratch->end - scratch->at;
}

/* A parser tries its steps in the order that they mostly come, to take several in one call. */
INLINE bool is_at(const struct protocol_stream *stream, const struct protocol_scratch *scratch,
		  __u8 step)
{
	return stream->step == step && bytes_in_chunk(scratch);
}

/* Passes over COUNT bytes, if the chunk holds them. */
INLINE bool pass_in_chunk(struct protocol_scratch *scratch, __u64 count)
{
	if (count > bytes_in_chunk(scratch))
		return false;
	scratch->at += count;
	return true;
}

INLINE __u8 peek_byte(const struct protocol_scratch *scratch)
{
	return scratch->chunk[bounded(scratch->at, PROTOCOL_CHUNK_SIZE)];
}

INLINE __u8 take_byte(struct protocol_scratch *scratch)
{
	return scratch->chunk[bounded(scratch->at++, PROTOCOL_CHUNK_SIZE)];
}

/* What lies past the chunk's end is stale. */
INLINE __u64 peek_word(const struct protocol_scratch *scratch)
{
	return load_word(scratch->chunk + bounded(scratch->at, PROTOCOL_CHUNK_SIZE));
}

/* Gathers SIZE bytes in the stream's word, unless it meets LIMIT first. True once it has. */
INLINE bool gather_before(struct protocol_stream *stream, struct protocol_scratch *scratch,
			  __u32 size, __u32 limit)
{
	const __u32 had = stream->gathered & 7;
	const __u32 there = at_most(size - had, bytes_in_chunk(scratch));
	const __u32 count = at_most(there, limit);

	stream->word = first_bytes(stream->word, had);
	stream->word |= first_bytes(peek_word(scratch), count) << 8 * had;
	scratch->at += count;
	stream->gathered = had + count;
	if (had + count < size && count == there)
		return false;
	stream->gathered = 0;
	return true;
}

INLINE bool gather(struct protocol_stream *stream, struct protocol_scratch *scratch, __u32 size)
{
	return gather_before(stream, scratch, size, 8);
}

/* Stops early before a newline. */
INLINE bool gather_in_line(struct protocol_stream *stream, struct protocol_scratch *scratch,
			   __u32 size)
{
	return gather_before(stream, scratch, size,
			     before_mark(mark_byte(peek_word(scratch), '\n')));
}

/* Moves up to the next BYTE or newline. Returns false if it must be called again. */
INLINE bool seek_in_line(struct protocol_scratch *scratch, __u8 byte)
{
	const __u64 word = peek_word(scratch);
	const __u64 marks = mark_byte(word, '\n') | mark_byte(word, byte);

	/* Apart, so that the next word can be loaded before this one is judged. */
	if (marks)
		scratch->at += before_mark(marks);
	else
		scratch->at += 8;
	if (scratch->at < scratch->end)
		return marks;
	scratch->at = scratch->end;
	return false;
}

/* Moves past the next newline. Returns false if it must be called again. */
INLINE bool pass_line(struct protocol_scratch *scratch)
{
	if (!seek_in_line(scratch, '\n'))
		return false;
	scratch->at++;
	return true;
}

/* Adds digits to the stream's number. Returns true once something else is next. */
INLINE bool read_decimal(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	for (int i = 0; i < 4 && bytes_in_chunk(scratch); i++) {
		if (!is_digit(peek_byte(scratch)))
			return true;
		stream->number = 10 * stream->number + (take_byte(scratch) - '0');
	}
	return false;
}

INLINE void skip_then(struct protocol_stream *stream, __u64 count, __u8 step)
{
	stream->skip = count;
	stream->step = step;
}

/* STEP runs as soon as the last of these bytes has passed. */
INLINE void skip_then_resume(struct protocol_stream *stream, __u64 count, __u8 step)
{
	skip_then(stream, count, step);
	stream->resumes = true;
}
