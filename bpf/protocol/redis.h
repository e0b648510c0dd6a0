/* Redis: commands as arrays or inline, and replies in RESP2 and RESP3. */
#pragma once

#include "pairing.h"
#include "verbs.h"

enum redis_step {
	REDIS_VALUE, /* its type is next */
	REDIS_LENGTH,
	REDIS_LINE_END,
	REDIS_VALUE_END,
	REDIS_WORD, /* of a command, which matters */
	REDIS_INLINE_WORD,
	REDIS_INLINE_REST,
};

/* A stream's word holds the type of the value being parsed, and its flags that of the outermost. */
#define REDIS_MAX_LENGTH (1ULL << 40)

INLINE void redis_shape(struct protocol_state *state, struct protocol_scratch *scratch)
{
	state->redis.is_shaping = false;
	if (!pg_is_redis_command(&state->verb))
		return;
	confirm_kind(state);
	draft_verb(state);
	publish_draft(state, scratch);
}

/* The verb holds the command's first word, or the second after CLIENT. */
VERIFIED_ONCE int pg_redis_word(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct redis_parser *redis = &state->redis;
	const struct verb *verb = &state->verb;

	if (redis->word) {
		redis->word = 2;
		return VERB_IS(verb, "REPLY") ? stop_pairing(state, scratch, UNPAIRED_NO_REPLIES)
					      : 0;
	}
	redis->word = VERB_IS(verb, "CLIENT") ? 1 : 2;
	if (redis->is_shaping)
		redis_shape(state, scratch);
	if (VERB_IS(verb, "PSYNC") || VERB_IS(verb, "SYNC") || VERB_IS(verb, "REPLCONF"))
		return stop_pairing(state, scratch, UNPAIRED_REPLICATION);
	if (VERB_IS(verb, "SUBSCRIBE") || VERB_IS(verb, "PSUBSCRIBE") ||
	    VERB_IS(verb, "SSUBSCRIBE") || VERB_IS(verb, "UNSUBSCRIBE") ||
	    VERB_IS(verb, "PUNSUBSCRIBE") || VERB_IS(verb, "SUNSUBSCRIBE") ||
	    VERB_IS(verb, "MONITOR"))
		redis->then_unpaired = UNPAIRED_SUBSCRIPTION;
	return 0;
}

INLINE void redis_end_command(struct protocol_state *state)
{
	state->requests.step = REDIS_VALUE;
	state->owed++;
	state->phase = PROTOCOL_SERVING;
}

INLINE void redis_end_reply(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct redis_parser *redis = &state->redis;
	const __u8 type = state->replies.flags;

	/* In RESP3, a push is what confirms a subscription. */
	if (!state->owed || (type == '>' && !redis->then_unpaired))
		return;
	if (!state->is_confirmed && redis->is_shaping)
		pg_redis_word(state, scratch);
	if (--state->owed || state->phase == PROTOCOL_UNPAIRED)
		return;
	if (redis->then_unpaired && type != '-') {
		end_window(state, scratch);
		stop_pairing(state, scratch, redis->then_unpaired);
	} else if (state->requests.values || state->requests.step != REDIS_VALUE) {
		state->phase = PROTOCOL_RECEIVING;
	} else {
		redis->then_unpaired = UNPAIRED_NONE;
		end_window(state, scratch);
	}
}

INLINE void redis_end_value(struct protocol_state *state, struct protocol_stream *stream,
			    struct protocol_scratch *scratch)
{
	stream->step = REDIS_VALUE;
	if (--stream->values)
		return;
	if (scratch->bytes.sent)
		redis_end_reply(state, scratch);
	else
		redis_end_command(state);
}

/* A value's first line has passed. Counting the values to come needs no stack. */
INLINE void redis_after_line(struct protocol_state *state, struct protocol_stream *stream,
			     struct protocol_scratch *scratch)
{
	const __u64 length = stream->number;
	const __u8 type = stream->word;

	if (type == '$' && !scratch->bytes.sent && state->redis.word < 2) {
		verb_clear(&state->verb);
		stream->step = REDIS_WORD;
		return;
	}
	if ((type == '$' || type == '=' || type == '!') && !pass_in_chunk(scratch, length + 2)) {
		skip_then_resume(stream, length + 2, REDIS_VALUE_END);
		return;
	}
	if (type == '*' && !length && !scratch->bytes.sent) {
		/* An empty command gets no reply. */
		pg_alternate(state, scratch);
		return;
	}
	if (type == '*' || type == '~' || type == '>')
		stream->values += length;
	else if (type == '%' || type == '|')
		stream->values += 2 * length + (type == '|');
	if (stream->values > 1) {
		stream->values--;
		stream->step = REDIS_VALUE;
	} else {
		skip_then_resume(stream, 0, REDIS_VALUE_END);
	}
}

INLINE bool redis_has_length(__u8 type)
{
	return type == '$' || type == '*' || type == '%' || type == '~' || type == '>' ||
	       type == '|' || type == '=' || type == '!';
}

INLINE bool redis_is_one_line(__u8 type)
{
	return type == '+' || type == '-' || type == ':' || type == '_' || type == ',' ||
	       type == '#' || type == '(';
}

INLINE void redis_begin_command(struct protocol_state *state, struct protocol_scratch *scratch)
{
	state->redis.is_shaping = begin_request(state, scratch);
	state->redis.word = 0;
}

INLINE int redis_begin_value(struct protocol_state *state, struct protocol_stream *stream,
			     struct protocol_scratch *scratch)
{
	const __u8 type = peek_byte(scratch);

	if (scratch->bytes.sent) {
		if (!redis_has_length(type) && !redis_is_one_line(type))
			return pg_alternate(state, scratch);
		if (!stream->values || type == '>')
			stream->flags = type;
	} else if (stream->values) {
		if (type != '$')
			return pg_alternate(state, scratch);
	} else if (type <= ' ') {
		scratch->at++;
		return 0;
	} else {
		redis_begin_command(state, scratch);
		if (type != '*') {
			verb_clear(&state->verb);
			stream->step = REDIS_INLINE_WORD;
			return 0;
		}
	}
	scratch->at++;
	stream->values += !stream->values;
	stream->word = type;
	stream->number = 0;
	stream->step = redis_has_length(type) ? REDIS_LENGTH : REDIS_LINE_END;
	return 0;
}

INLINE void redis_length(struct protocol_state *state, struct protocol_stream *stream,
			 struct protocol_scratch *scratch)
{
	if (!read_decimal(stream, scratch))
		return;

	const __u8 next = peek_byte(scratch);

	if (next == '-' && scratch->bytes.sent)
		stream->word = '_'; /* RESP2's null */
	else if (next != '\r' || stream->number > REDIS_MAX_LENGTH)
		pg_alternate(state, scratch);
	stream->step = REDIS_LINE_END;
}

INLINE void redis_bulk_word(struct protocol_state *state, struct protocol_stream *stream,
			    struct protocol_scratch *scratch)
{
	if (!verb_read(&state->verb, scratch, stream->number - state->verb.size))
		return;
	skip_then_resume(stream, stream->number - state->verb.size + 2, REDIS_VALUE_END);
	if (state->verb.size != stream->number)
		verb_clear(&state->verb);
	pg_redis_word(state, scratch);
}

INLINE void redis_inline_word(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!verb_read(&state->verb, scratch, VERB_SIZE))
		return;
	if (peek_byte(scratch) > ' ')
		verb_clear(&state->verb);
	state->requests.step = REDIS_INLINE_REST;
	pg_redis_word(state, scratch);
}

/*
 * A connection's first line began with a command. So do memcached's and others', so it is shaped
 * only once a reply in RESP has come.
 */
INLINE void redis_guess_inline(struct protocol_state *state)
{
	set_protocol(state, PROTOCOL_REDIS);
	state->redis.is_shaping = true;
	state->requests.step = REDIS_INLINE_REST;
}

/* The first line of each of the next few values. */
VERIFIED_ONCE int pg_redis_lines(struct protocol_state *state, struct protocol_stream *stream,
				 struct protocol_scratch *scratch)
{
	if (!state || !stream || !scratch)
		return 0;
	for (int i = 0; i < 3 && !stream->skip; i++) {
		if (is_at(stream, scratch, REDIS_VALUE))
			redis_begin_value(state, stream, scratch);
		if (is_at(stream, scratch, REDIS_LENGTH))
			redis_length(state, stream, scratch);
		if (!is_at(stream, scratch, REDIS_LINE_END))
			break;
		if (pass_line(scratch))
			redis_after_line(state, stream, scratch);
	}
	return 0;
}

INLINE int redis_step(struct protocol_state *state, struct protocol_stream *stream,
		      struct protocol_scratch *scratch)
{
	switch (stream->step) {
	case REDIS_VALUE_END:
		redis_end_value(state, stream, scratch);
		break;
	case REDIS_WORD:
		redis_bulk_word(state, stream, scratch);
		break;
	case REDIS_INLINE_WORD:
		redis_inline_word(state, scratch);
		break;
	case REDIS_INLINE_REST:
		if (pass_line(scratch))
			redis_end_command(state);
		break;
	default:
		pg_redis_lines(state, stream, scratch);
	}
	return 0;
}
