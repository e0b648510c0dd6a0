/* PostgreSQL's protocol, version 3. A window ends at the ReadyForQuery that leaves nothing owed. */
#pragma once

#include "sql.h"
#include "statements.h"
#include "tls.h"

#define POSTGRES_MAX_STARTUP 10000
#define POSTGRES_MAX_MESSAGE (1U << 30)
#define POSTGRES_VERSION 3
#define POSTGRES_CANCEL_REQUEST 80877102
#define POSTGRES_SSL_REQUEST 80877103
#define POSTGRES_GSS_REQUEST 80877104

enum postgres_step {
	POSTGRES_HEADER,
	POSTGRES_STARTUP,
	POSTGRES_ENCRYPTION_ANSWER,
	POSTGRES_PORTAL,
	POSTGRES_NAME,
	POSTGRES_TEXT,
	POSTGRES_TEXT_END,
	POSTGRES_END,
};

/* Drivers put BEGIN before a transaction's first statement, in the same window. */
enum postgres_shaped {
	POSTGRES_UNSHAPED,
	POSTGRES_SHAPED_BY_PRELUDE,
	POSTGRES_SHAPED,
};

INLINE void postgres_startup(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct protocol_stream *stream = &state->requests;

	become_unsure(state, scratch);
	if (!gather(stream, scratch, 8))
		return;

	const __u32 size = __builtin_bswap32(stream->word);
	const __u32 code = __builtin_bswap32(stream->word >> 32);

	if (size == 8 && (code == POSTGRES_SSL_REQUEST || code == POSTGRES_GSS_REQUEST)) {
		state->replies.step = POSTGRES_ENCRYPTION_ANSWER;
	} else if (size > 8 && size <= POSTGRES_MAX_STARTUP &&
		   (code >> 8 == POSTGRES_VERSION << 8 || code == POSTGRES_CANCEL_REQUEST)) {
		skip_then(stream, size - 8, POSTGRES_HEADER);
		state->postgres.is_starting = true;
	} else {
		pg_alternate(state, scratch);
		return;
	}
	confirm_kind(state);
	become_sure_of_no_request(state);
}

/* The scratch's shape is replaced only by a better one. */
INLINE void postgres_offer_shape(struct protocol_state *state, struct protocol_scratch *scratch,
				 const struct shape *shape)
{
	const __u64 start = lower_case(load_word(shape->text), 5);
	const __u8 rank = start == WORD("begin") || start == WORD("savep") || start == WORD("start")
				  ? POSTGRES_SHAPED_BY_PRELUDE
				  : POSTGRES_SHAPED;

	if (!shape->size || rank <= state->postgres.shaped)
		return;
	state->postgres.shaped = rank;
	publish_shape(scratch, shape);
}

VERIFIED_ONCE int pg_postgres_end_text(struct protocol_state *state,
				       struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct postgres_parser *postgres = &state->postgres;

	sql_finish(&postgres->sql, &state->draft);
	shape_seal(&state->draft);
	postgres_offer_shape(state, scratch, &state->draft);
	if (postgres->type == 'P') {
		postgres->draft_name = postgres->name;
		if (postgres->is_named)
			remember_statement(postgres->name, &state->draft);
	}
	skip_then_resume(&state->requests, state->requests.number, POSTGRES_END);
	return 0;
}

/* The stream's number is how many bytes the message still holds. */
VERIFIED_ONCE int pg_postgres_text(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct protocol_stream *stream = &state->requests;

	for (int i = 0; i < 3 && bytes_in_chunk(scratch); i++) {
		const __u64 word = peek_word(scratch);
		const __u32 count =
			at_most(at_most(before_mark(mark_byte(word, 0)), stream->number - 1),
				bytes_in_chunk(scratch));

		if (!count || state->draft.is_cut) {
			stream->step = POSTGRES_TEXT_END;
			break;
		}

		const __u32 taken = sql_take(&state->postgres.sql, &state->draft, word, count);

		scratch->at += taken;
		stream->number -= taken;
	}
	return 0;
}

INLINE void postgres_begin_text(struct protocol_state *state)
{
	sql_start(&state->postgres.sql, &state->draft);
	state->postgres.draft_name = 0;
	state->requests.step = POSTGRES_TEXT;
}

INLINE void postgres_bind(struct protocol_state *state, struct protocol_scratch *scratch)
{
	const struct postgres_parser *postgres = &state->postgres;
	const struct shape *shape = &state->draft;

	if (postgres->name != postgres->draft_name)
		shape = recall_statement(postgres->name);
	if (shape)
		postgres_offer_shape(state, scratch, shape);
}

/* Parse holds a name and then the text; Bind, a portal and then a name. */
VERIFIED_ONCE int pg_postgres_name(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct postgres_parser *postgres = &state->postgres;
	struct protocol_stream *stream = &state->requests;
	const __u8 byte = take_byte(scratch);

	if (!--stream->number)
		return pg_alternate(state, scratch);
	if (stream->step == POSTGRES_PORTAL) {
		if (!byte)
			stream->step = POSTGRES_NAME;
	} else if (byte) {
		postgres->name = hash_add(postgres->name, byte);
		postgres->is_named = true;
	} else if (postgres->type == 'B') {
		postgres_bind(state, scratch);
		skip_then_resume(stream, stream->number, POSTGRES_END);
	} else if (postgres->is_named || postgres->shaped != POSTGRES_SHAPED) {
		postgres_begin_text(state);
	} else {
		postgres->draft_name = 0;
		skip_then_resume(stream, stream->number, POSTGRES_END);
	}
	return 0;
}

/* Query, Function call and Sync are each answered by a ReadyForQuery. */
#define POSTGRES_ANSWERED (LETTER_BIT('Q') | LETTER_BIT('F') | LETTER_BIT('S'))
#define POSTGRES_EXTENDED                                                                          \
	(LETTER_BIT('P') | LETTER_BIT('B') | LETTER_BIT('E') | LETTER_BIT('D') | LETTER_BIT('C'))

INLINE bool postgres_type_among(__u8 type, __u32 capitals)
{
	return (type & 0xe0) == 0x40 && is_among(type, capitals);
}

/* Returns false if no client sends this type. */
INLINE bool postgres_begin_message(struct protocol_state *state, struct protocol_scratch *scratch,
				   __u8 type)
{
	struct postgres_parser *postgres = &state->postgres;

	postgres->type = type;
	if (!postgres_type_among(type, POSTGRES_ANSWERED | POSTGRES_EXTENDED))
		return type == 'H' || type == 'X' || type == 'p' || type == 'd' || type == 'c' ||
		       type == 'f';
	/* During COPY, the server ignores a Sync. */
	if (postgres->is_copying) {
		postgres->type = 'd';
		return true;
	}
	if (begin_request(state, scratch))
		postgres->shaped = POSTGRES_UNSHAPED;
	postgres->awaits_sync = true;
	if (type == 'Q' || type == 'E')
		postgres->is_extended = type == 'E';
	return true;
}

INLINE void postgres_request_header(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct postgres_parser *postgres = &state->postgres;
	struct protocol_stream *stream = &state->requests;

	if (!stream->gathered && !postgres_begin_message(state, scratch, peek_byte(scratch))) {
		pg_alternate(state, scratch);
		return;
	}
	if (!gather(stream, scratch, 5))
		return;

	const __u32 size = __builtin_bswap32(stream->word >> 8) - 4;
	const bool wants_shape = size && postgres->shaped != POSTGRES_SHAPED;

	stream->number = size;
	postgres->name = hash_add(0, scratch->bytes.connection);
	postgres->is_named = false;
	if (size > POSTGRES_MAX_MESSAGE)
		pg_alternate(state, scratch);
	else if (postgres->type == 'Q' && wants_shape)
		postgres_begin_text(state);
	else if (postgres->type == 'B' && wants_shape)
		stream->step = POSTGRES_PORTAL;
	else if (postgres->type == 'P' && size)
		stream->step = POSTGRES_NAME;
	else
		skip_then_resume(stream, size, POSTGRES_END);
}

INLINE void postgres_end_request_message(struct protocol_state *state)
{
	struct postgres_parser *postgres = &state->postgres;
	const __u8 type = postgres->type;

	state->requests.step = POSTGRES_HEADER;
	if (type == 'c' || type == 'f') {
		postgres->is_copying = false;
	} else if (postgres_type_among(type, POSTGRES_ANSWERED)) {
		postgres->awaits_sync = false;
		state->owed++;
	} else if (type != 'H') {
		return;
	}
	if (protocol_in_window(state))
		state->phase = PROTOCOL_SERVING;
}

INLINE int postgres_request(struct protocol_state *state, struct protocol_scratch *scratch)
{
	switch (state->requests.step) {
	case POSTGRES_HEADER:
		postgres_request_header(state, scratch);
		break;
	case POSTGRES_STARTUP:
		postgres_startup(state, scratch);
		break;
	case POSTGRES_TEXT:
		/* Two short loops cost the verifier less than one long one. */
		for (int i = 0; i < 8 && is_at(&state->requests, scratch, POSTGRES_TEXT); i++)
			pg_postgres_text(state, scratch);
		if (is_at(&state->requests, scratch, POSTGRES_TEXT_END))
			pg_postgres_end_text(state, scratch);
		break;
	case POSTGRES_TEXT_END:
		return pg_postgres_end_text(state, scratch);
	case POSTGRES_END:
		postgres_end_request_message(state);
		break;
	default:
		return pg_postgres_name(state, scratch);
	}
	return 0;
}

INLINE void postgres_encryption_answer(struct protocol_state *state,
				       struct protocol_scratch *scratch)
{
	const __u8 answer = take_byte(scratch);

	state->replies.step = POSTGRES_HEADER;
	if (answer == 'S')
		tls_start_for_postgres(state);
	else if (answer != 'N')
		pg_alternate(state, scratch);
}

INLINE void postgres_reply_header(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct postgres_parser *postgres = &state->postgres;
	const __u32 size = __builtin_bswap32(state->replies.word >> 8) - 4;
	const __u8 type = state->replies.word;

	if (size > POSTGRES_MAX_MESSAGE || !(is_letter(type) || is_digit(type))) {
		pg_alternate(state, scratch);
		return;
	}
	state->replies.skip = size;
	if (type == 'Z') {
		skip_then_resume(&state->replies, size, POSTGRES_END);
	} else if (type == 'W') {
		end_window(state, scratch);
		stop_pairing(state, scratch, UNPAIRED_REPLICATION);
		return;
	} else if (type == 'G') {
		postgres->is_copying = true;
		if (postgres->is_extended) {
			state->owed = 0;
			postgres->awaits_sync = true;
		}
	} else if (type == 'E') {
		postgres->is_copying = false;
	}
	if (protocol_in_window(state))
		state->phase = state->owed && !postgres->is_copying ? PROTOCOL_SERVING
								    : PROTOCOL_RECEIVING;
}

INLINE void postgres_ready(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct postgres_parser *postgres = &state->postgres;

	state->replies.step = POSTGRES_HEADER;
	if (postgres->is_starting) {
		postgres->is_starting = false;
	} else if (state->owed && !--state->owed) {
		state->phase = PROTOCOL_RECEIVING;
		if (!postgres->awaits_sync)
			end_window(state, scratch);
	}
}

VERIFIED_ONCE int pg_postgres_reply(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;
	if (!state->is_confirmed)
		return pg_alternate(state, scratch);

	struct protocol_stream *stream = &state->replies;

	if (stream->step == POSTGRES_ENCRYPTION_ANSWER) {
		postgres_encryption_answer(state, scratch);
		return 0;
	}
	for (int i = 0;
	     i < 5 && is_at(stream, scratch, POSTGRES_HEADER) && gather(stream, scratch, 5); i++) {
		postgres_reply_header(state, scratch);
		if (!pass_in_chunk(scratch, stream->skip))
			return 0;
		stream->skip = 0;
	}
	if (stream->step == POSTGRES_END) {
		stream->resumes = false;
		postgres_ready(state, scratch);
	}
	return 0;
}

/* Whether the last SIZE bytes of a read or send in one buffer could be copied to TAIL. */
INLINE bool copy_tail(const struct protocol_bytes *bytes, __u64 *tail, __u32 size)
{
	return bytes->address && !bytes->vectors && bytes->size >= size &&
	       copy_bytes(tail, size, bytes->address + bytes->size - size);
}

/* Whether a read on a connection that was joined midway is surely whole messages of a client. */
INLINE bool postgres_is_request(struct protocol_state *state,
				const struct protocol_scratch *scratch)
{
	const __u64 header = peek_word(scratch);
	const __u8 type = header;
	__u64 tail = 0;

	state->may_be_postgres = true;
	if (bytes_in_chunk(scratch) < 5 || header & 0xff00)
		return false;
	if (type == 'Q' || type == 'X')
		return __builtin_bswap32(header >> 8) == scratch->bytes.size - 1 &&
		       copy_tail(&scratch->bytes, &tail, 1) && tail == (type == 'Q' ? 0 : 4);
	return (type == 'P' || type == 'B') && copy_tail(&scratch->bytes, &tail, 5) &&
	       tail == WORD("S\0\0\0\4");
}

INLINE bool postgres_ends_in_ready(const struct protocol_bytes *bytes)
{
	__u64 tail = 0;

	return copy_tail(bytes, &tail, 6) &&
	       (tail == WORD("Z\0\0\0\5I") || tail == WORD("Z\0\0\0\5T") ||
		tail == WORD("Z\0\0\0\5E"));
}
