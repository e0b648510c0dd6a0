/*
 * Takes a connection's bytes as they are read and sent, and runs the right parser over them. Each
 * step of a parser is small, so that the bytes may be cut anywhere.
 */
#pragma once

#include "http.h"
#include "postgres.h"

/* After this many wrong guesses in a row, a connection's bytes are no longer looked at. */
#define MAX_GUESSES 16
#define MAX_STEPS (1 << 23) /* what bpf_loop() allows */

#define PROXY_LINE 1 /* a step, while the protocol is unknown */
#define PROXY_2_HEADER_SIZE 16

/* A load balancer may open with the PROXY protocol's header, which it must send in one piece. */
INLINE bool pass_proxy_header(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	const __u64 word = bytes_in_chunk(scratch) >= 8 ? peek_word(scratch) : 0;

	if (stream->step == PROXY_LINE || word == WORD("PROXY TC") || word == WORD("PROXY UN")) {
		stream->step = pass_line(scratch) ? 0 : PROXY_LINE;
		return true;
	}
	if (word != WORD("\r\n\r\n\0\r\nQ") || bytes_in_chunk(scratch) < PROXY_2_HEADER_SIZE)
		return false;
	scratch->at += 8;
	stream->skip = 8 + __builtin_bswap16(peek_word(scratch) >> 48);
	return true;
}

/* Guesses the protocol at a request's first byte. Its parser then confirms it, or gives up. */
VERIFIED_ONCE int pg_protocol_guess(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch || (!state->guesses && pass_proxy_header(&state->requests, scratch)))
		return 0;

	const __u8 first = peek_byte(scratch);
	const bool is_first_request = !state->guesses++;

	if (postgres_type_among(first, POSTGRES_ANSWERED | POSTGRES_EXTENDED | LETTER_BIT('X')) &&
	    postgres_is_request(state, scratch)) {
		set_protocol(state, PROTOCOL_POSTGRES);
		confirm_kind(state);
	} else if (!first && is_first_request) {
		set_protocol(state, PROTOCOL_POSTGRES);
		state->requests.step = POSTGRES_STARTUP;
	} else if (first >= TLS_CHANGE_CIPHER_SPEC && first <= TLS_APPLICATION_DATA) {
		set_protocol(state, PROTOCOL_TLS);
	} else if (first == '*' || is_letter(first)) {
		/* The last reply has ended, and the new parser must not take it for its own. */
		become_unsure(state, scratch);
		set_protocol(state, first == '*' ? PROTOCOL_REDIS : PROTOCOL_HTTP);
	} else {
		pg_alternate(state, scratch);
	}
	return 0;
}

INLINE int protocol_dispatch(struct protocol_state *state, struct protocol_stream *stream,
			     struct protocol_scratch *scratch)
{
	switch (state->kind) {
	case PROTOCOL_HTTP:
		return http_step(state, stream, scratch);
	case PROTOCOL_POSTGRES:
		return scratch->bytes.sent ? pg_postgres_reply(state, scratch)
					   : postgres_request(state, scratch);
	case PROTOCOL_REDIS:
		return redis_step(state, stream, scratch);
	case PROTOCOL_TLS:
		return pg_tls_step(state, stream, scratch);
	default:
		return pg_protocol_guess(state, scratch);
	}
}

struct protocol_run {
	struct protocol_state *state;
	struct protocol_stream *stream;
	struct protocol_scratch *scratch;
};

/* Returns 1 when there is no more to do. */
static long protocol_run_step(__u32 index, struct protocol_run *run)
{
	struct protocol_state *state = run->state;
	struct protocol_stream *stream = run->stream;
	struct protocol_scratch *scratch = run->scratch;
	const enum reader_result result = reader_move(stream, scratch);

	(void)index;
	if (result == READER_BLIND)
		pg_alternate(state, scratch);
	if (result == READER_READY) {
		stream->resumes = false;
		protocol_dispatch(state, stream, scratch);
	}

	const bool is_done = result == READER_AT_END || state->phase == PROTOCOL_UNPAIRED ||
			     !(scratch->left || bytes_in_chunk(scratch) || stream->resumes);

	return bounded(is_done, 2);
}

INLINE void protocol_parse(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct protocol_run run = {state, scratch->bytes.sent ? &state->replies : &state->requests,
				   scratch};
	/* More than any bytes need. It bounds the work if two threads race on the state. */
	const __u32 steps = at_most(4ULL * scratch->left + scratch->bytes.vectors + 16, MAX_STEPS);

#ifdef __bpf__
	bpf_loop(steps, protocol_run_step, &run, 0);
#else
	for (__u32 i = 0; i < steps && !protocol_run_step(i, &run); i++)
		;
#endif
	if (scratch->left || bytes_in_chunk(scratch))
		pg_alternate(state, scratch);
}

/* These two return whether the bytes are worth parsing. */
INLINE bool protocol_begin_send(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (state->kind != PROTOCOL_UNKNOWN) {
		if (protocol_in_window(state) &&
		    (state->kind != PROTOCOL_TLS || state->replies.step == TLS_REPLY_END))
			scratch->events |= PROTOCOL_ANSWERED;
		return true;
	}
	pg_alternate(state, scratch);
	if (state->may_be_postgres && state->guesses < MAX_GUESSES &&
	    postgres_ends_in_ready(&scratch->bytes)) {
		set_protocol(state, PROTOCOL_POSTGRES);
		confirm_kind(state);
		end_window(state, scratch);
	}
	return false;
}

INLINE bool protocol_begin_read(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (state->kind != PROTOCOL_UNKNOWN ||
	    (state->phase != PROTOCOL_SERVING && state->guesses < MAX_GUESSES))
		return true;
	pg_alternate(state, scratch);
	return false;
}

/* Returns a set of enum protocol_event. */
VERIFIED_ONCE __u32 pg_protocol_feed(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch || state->phase == PROTOCOL_UNPAIRED || !scratch->bytes.size)
		return 0;
	reader_start(scratch);
	if (scratch->bytes.sent ? protocol_begin_send(state, scratch)
				: protocol_begin_read(state, scratch))
		protocol_parse(state, scratch);
	/* If the guess is wrong, the request may be whole. */
	if (!state->is_confirmed && state->phase == PROTOCOL_RECEIVING)
		state->phase = PROTOCOL_SERVING;
	return scratch->events;
}

/* The caller has ended the window, because a quiet period followed PROTOCOL_MAY_END. */
INLINE void protocol_fell_quiet(struct protocol_state *state)
{
	state->phase = PROTOCOL_IDLE;
	state->was_quiet = true;
}

/* For what only the caller's clock can tell. Returns whether the connection is yet to be counted.
 */
INLINE bool protocol_give_up(struct protocol_state *state, enum protocol_unpaired why)
{
	const bool is_first = !state->unpaired;

	state->phase = PROTOCOL_UNPAIRED;
	state->unpaired = why;
	return is_first;
}
