/*
 * TLS. Application records are paired by alternation, and the others are no requests. TLS 1.3
 * disguises its handshake, tickets and alerts as application records, so they are told by their
 * place and size.
 */
#pragma once

#include "pairing.h"

enum tls_type {
	TLS_CHANGE_CIPHER_SPEC = 20,
	TLS_ALERT,
	TLS_HANDSHAKE,
	TLS_APPLICATION_DATA,
};

#define TLS_MAX_RECORD (16384 + 2048)
#define TLS_1_3_OVERHEAD 17 /* the inner type, and the tag */
#define TLS_1_2_OVERHEAD 24 /* AES-GCM's nonce and tag */
#define TLS_ALERT_SIZE 2
#define TLS_SERVER_HELLO 2
#define TLS_MAX_TICKET 2048
#define HTTP2_PREFACE_SIZE 24
#define HTTP2_SETTINGS_ACK_SIZE 9
#define HTTP2_OPENING_RECORDS 8
#define POSTGRES_TERMINATE_SIZE 5
/* Its start-up ends with the server's parameters, which are larger than any challenge. */
#define POSTGRES_PARAMETERS_SIZE 200
#define POSTGRES_STARTUP_RECORDS 4

enum tls_step {
	TLS_HEADER,
	TLS_CLIENT_HELLO,
	TLS_HANDSHAKE_TYPE,
	TLS_REQUEST_END,
	TLS_REPLY_END,
};

enum tls_stage {
	TLS_OPEN,
	TLS_CLIENT_SAID_HELLO,
	TLS_SERVER_ANSWERED,
	/* Only in TLS 1.3. */
	TLS_AWAITS_FINISHED,
	TLS_AWAITS_TICKETS,
};

INLINE void tls_enter(struct tls_parser *tls, enum tls_stage stage)
{
	tls->stage = stage;
	tls->records = 0;
}

INLINE void tls_start_for_postgres(struct protocol_state *state)
{
	set_protocol(state, PROTOCOL_TLS);
	state->tls.is_postgres = true;
	state->tls.startup_records = POSTGRES_STARTUP_RECORDS;
}

INLINE __u32 tls_content_size(const struct tls_parser *tls, __u32 size)
{
	return size - (tls->is_before_1_3 ? TLS_1_2_OVERHEAD : TLS_1_3_OVERHEAD);
}

/* Whether a client's application record is really the handshake's. */
INLINE bool tls_client_is_finishing(struct tls_parser *tls, __u32 size)
{
	/* Early data, which the server may yet refuse. */
	if (tls->stage == TLS_CLIENT_SAID_HELLO)
		return true;
	if (tls->stage == TLS_SERVER_ANSWERED) {
		tls->is_before_1_3 = true;
		tls_enter(tls, TLS_OPEN);
	}
	if (tls->stage != TLS_AWAITS_FINISHED)
		return false;
	/* Finished holds a hash of 32 or 48 bytes. A certificate and its proof may come first. */
	if (size == TLS_1_3_OVERHEAD + 4 + 32 || size == TLS_1_3_OVERHEAD + 4 + 48 ||
	    ++tls->records == 3)
		tls_enter(tls, TLS_AWAITS_TICKETS);
	return true;
}

VERIFIED_ONCE int pg_tls_client_data(struct protocol_state *state, struct protocol_scratch *scratch,
				     __u32 size)
{
	if (!state || !scratch)
		return 0;

	struct tls_parser *tls = &state->tls;

	if (tls_client_is_finishing(tls, size) ||
	    (tls->startup_records && tls->startup_records--)) {
		become_sure_of_no_request(state);
		return 0;
	}

	const __u32 content = tls_content_size(tls, size);

	if (tls->offers_http2 && tls->requests < HTTP2_OPENING_RECORDS &&
	    (content == HTTP2_SETTINGS_ACK_SIZE ||
	     (content == HTTP2_PREFACE_SIZE && !tls->requests)))
		return stop_pairing(state, scratch, UNPAIRED_HTTP2);
	tls->requests += tls->requests < HTTP2_OPENING_RECORDS;
	/* Likely a goodbye. A reply would show that it was a request. */
	if ((!tls->is_before_1_3 && content == TLS_ALERT_SIZE) ||
	    (tls->is_postgres && content == POSTGRES_TERMINATE_SIZE)) {
		become_unsure(state, scratch);
		return 0;
	}
	if (may_have_ended(state))
		tls_enter(tls, TLS_OPEN);
	begin_request(state, scratch);
	state->phase = PROTOCOL_RECEIVING;
	skip_then_resume(&state->requests, size, TLS_REQUEST_END);
	return 0;
}

/*
 * Tickets follow the client's Finished, and so its first request too, if both came in one read.
 * Returns how a window may end after this record; in PROTOCOL_IDLE, the record is no reply.
 */
INLINE enum protocol_phase tls_judge_ticket(struct protocol_state *state, __u32 size)
{
	struct tls_parser *tls = &state->tls;
	const bool is_second = tls->records++;

	if (size > TLS_MAX_TICKET || (is_second && size != tls->first_ticket)) {
		tls_enter(tls, TLS_OPEN);
		return PROTOCOL_MAY_END;
	}
	tls->first_ticket = size;
	if (is_second)
		tls_enter(tls, TLS_OPEN);
	if (!protocol_in_window(state) || state->phase == PROTOCOL_RECEIVING)
		return PROTOCOL_IDLE;
	if (!is_second)
		return PROTOCOL_UNTIL_CLOSE;
	/* OpenSSL and BoringSSL send two, of one size. */
	state->phase = PROTOCOL_SERVING;
	return PROTOCOL_IDLE;
}

VERIFIED_ONCE int pg_tls_server_data(struct protocol_state *state, struct protocol_scratch *scratch,
				     __u32 size)
{
	if (!state || !scratch)
		return 0;

	struct tls_parser *tls = &state->tls;
	enum protocol_phase phase = PROTOCOL_MAY_END;

	if (tls->stage == TLS_SERVER_ANSWERED) {
		tls->is_before_1_3 = !tls->server_said_hello;
		tls_enter(tls, tls->is_before_1_3 ? TLS_OPEN : TLS_AWAITS_FINISHED);
	}
	if (tls->stage == TLS_AWAITS_FINISHED) {
		if (!tls->records)
			return 0;
		/* The client put all its messages in fewer records. */
		tls_enter(tls, TLS_OPEN);
	}
	if (tls->startup_records && size >= POSTGRES_PARAMETERS_SIZE)
		tls->startup_records = 0;
	/* An alert, unless a reply is still owed. */
	if (!tls->is_before_1_3 && size == TLS_1_3_OVERHEAD + TLS_ALERT_SIZE &&
	    state->phase != PROTOCOL_SERVING)
		return 0;
	if (tls->stage == TLS_AWAITS_TICKETS)
		phase = tls_judge_ticket(state, size);
	if (phase == PROTOCOL_IDLE)
		return 0;
	infer_reply(state, scratch, PROTOCOL_UNTIL_CLOSE);
	state->replies.flags = phase;
	skip_then_resume(&state->replies, size, TLS_REPLY_END);
	return 0;
}

INLINE void tls_handshake(struct protocol_state *state, struct protocol_stream *stream,
			  bool from_server, __u32 size)
{
	struct tls_parser *tls = &state->tls;

	stream->number = size;
	if (from_server && size >= 2 && tls->stage != TLS_OPEN) {
		tls_enter(tls, TLS_SERVER_ANSWERED);
		skip_then(stream, 0, TLS_HANDSHAKE_TYPE);
	} else if (!from_server && !state->is_confirmed) {
		tls_enter(tls, TLS_CLIENT_SAID_HELLO);
		skip_then(stream, 0, TLS_CLIENT_HELLO);
	}
}

INLINE void tls_record(struct protocol_state *state, struct protocol_stream *stream,
		       struct protocol_scratch *scratch)
{
	const __u32 size = __builtin_bswap16(stream->word >> 24);
	const __u8 type = stream->word;

	if (type < TLS_CHANGE_CIPHER_SPEC || type > TLS_APPLICATION_DATA ||
	    (stream->word & 0xfcff00) != 0x000300 || !size || size > TLS_MAX_RECORD) {
		pg_alternate(state, scratch);
		return;
	}
	skip_then(stream, size, TLS_HEADER);
	if (type == TLS_HANDSHAKE)
		tls_handshake(state, stream, scratch->bytes.sent, size);
	confirm_kind(state);
	if (type == TLS_APPLICATION_DATA && scratch->bytes.sent)
		pg_tls_server_data(state, scratch, size);
	else if (type == TLS_APPLICATION_DATA)
		pg_tls_client_data(state, scratch, size);
	else if (!scratch->bytes.sent)
		become_sure_of_no_request(state);
}

/* Looks for "h2" among the protocols offered. It is only believed if HTTP/2's records follow. */
INLINE void tls_client_hello(struct protocol_state *state, struct protocol_stream *stream,
			     struct protocol_scratch *scratch)
{
	stream->word = (stream->word >> 8 & 0xffff) | take_byte(scratch) << 16;
	if (stream->word == WORD("\2h2"))
		state->tls.offers_http2 = true;
	if (!--stream->number)
		stream->step = TLS_HEADER;
}

VERIFIED_ONCE int pg_tls_step(struct protocol_state *state, struct protocol_stream *stream,
			      struct protocol_scratch *scratch)
{
	if (!state || !stream || !scratch)
		return 0;
	switch (stream->step) {
	case TLS_HEADER:
		if (scratch->bytes.sent && !state->is_confirmed && !state->tls.is_postgres)
			return pg_alternate(state, scratch);
		if (gather(stream, scratch, 5))
			tls_record(state, stream, scratch);
		else if (!scratch->bytes.sent &&
			 (state->phase == PROTOCOL_IDLE || !state->is_confirmed))
			become_unsure(state, scratch);
		break;
	case TLS_CLIENT_HELLO:
		tls_client_hello(state, stream, scratch);
		break;
	case TLS_HANDSHAKE_TYPE:
		if (!gather(stream, scratch, 2))
			break;
		state->tls.server_said_hello = stream->word == TLS_SERVER_HELLO;
		skip_then(stream, stream->number - 2, TLS_HEADER);
		break;
	case TLS_REQUEST_END:
		if (state->phase == PROTOCOL_RECEIVING)
			state->phase = PROTOCOL_SERVING;
		stream->step = TLS_HEADER;
		break;
	default:
		if (state->phase == PROTOCOL_UNTIL_CLOSE)
			state->phase = stream->flags;
		stream->step = TLS_HEADER;
	}
	return 0;
}
