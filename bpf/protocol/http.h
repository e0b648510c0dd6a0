/* HTTP/1.x, framed as RFC 9112 says. Requests and replies share all but their first line. */
#pragma once

#include "path.h"
#include "redis.h"

#define HTTP_MAX_PIPELINE 64

enum http_step {
	HTTP_START,
	HTTP_METHOD,
	HTTP_TARGET,
	HTTP_AUTHORITY,
	HTTP_PATH,
	HTTP_QUERY,
	HTTP_VERSION,
	HTTP_STATUS,
	/* The headers that matter are matched a few bytes at a time. */
	HTTP_HEADER,
	HTTP_REST_OF_HEADER,
	HTTP_CONTENT,
	HTTP_CONTENT_LENGTH,
	HTTP_TRANSFER,
	HTTP_TRANSFER_ENCODING,
	HTTP_TYPE,
	HTTP_EVENT_TYPE,
	HTTP_LENGTH_VALUE,
	HTTP_LENGTH_DIGITS,
	HTTP_ENCODING_VALUE,
	HTTP_TYPE_VALUE,
	HTTP_CHUNK_SIZE,
	HTTP_REST_OF_CHUNK_LINE,
	HTTP_END,
};

enum http_flag {
	HTTP_HAS_LENGTH = 1 << 0,
	HTTP_IS_CHUNKED = 1 << 1,
	HTTP_IS_EVENT_STREAM = 1 << 2,
	HTTP_IN_TRAILERS = 1 << 3,
};

INLINE __u64 http_newest_bit(const struct protocol_state *state)
{
	return 1ULL << ((state->owed - 1) & (HTTP_MAX_PIPELINE - 1));
}

/* The first line is not HTTP's. */
VERIFIED_ONCE int pg_http_reject(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;
	if (state->is_confirmed || !pg_is_redis_command(&state->verb))
		return pg_alternate(state, scratch);
	redis_guess_inline(state);
	return 0;
}

INLINE void http_begin_request(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (peek_byte(scratch) == '\r' || peek_byte(scratch) == '\n') {
		scratch->at++;
		return;
	}
	if (state->phase == PROTOCOL_UNTIL_CLOSE || state->http.is_streaming) {
		state->replies = (struct protocol_stream){};
		state->http.is_streaming = false;
		state->http.heads = state->http.connects = state->owed = 0;
	}
	state->http.is_shaping = begin_request(state, scratch);
	state->owed++;
	verb_clear(&state->verb);
	state->requests.step = HTTP_METHOD;
}

/* Returns false if the line is not HTTP's. */
INLINE bool http_method(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!verb_read(&state->verb, scratch, VERB_SIZE))
		return true;
	if (peek_byte(scratch) > ' ')
		verb_clear(&state->verb);
	if (peek_byte(scratch) != ' ')
		return false;
	scratch->at++;
	state->requests.step = HTTP_TARGET;
	return true;
}

INLINE void http_begin_target(struct protocol_state *state, struct protocol_scratch *scratch)
{
	struct http_parser *http = &state->http;
	const struct verb *verb = &state->verb;
	const __u8 byte = peek_byte(scratch);
	const bool is_connect = VERB_IS(verb, "CONNECT");

	if (VERB_IS(verb, "HEAD") && state->owed > HTTP_MAX_PIPELINE) {
		pg_alternate(state, scratch);
		return;
	}
	if (byte != '/' && byte != '*' && (byte | 0x20) != 'h' && !is_connect) {
		pg_http_reject(state, scratch);
		return;
	}
	if (VERB_IS(verb, "HEAD"))
		http->heads |= http_newest_bit(state);
	if (is_connect)
		http->connects |= http_newest_bit(state);
	state->requests.step = HTTP_QUERY;
	http->is_shaping = http->is_shaping && pg_is_http_method(verb);
	if (!http->is_shaping)
		return;
	draft_verb(state);
	if (is_connect)
		return;
	shape_add(&state->draft, WORD(" *"), byte == '*' ? 2 : 1);
	http->path = (struct path_shaper){};
	state->requests.number = 0;
	if (byte != '*')
		state->requests.step = byte == '/' ? HTTP_PATH : HTTP_AUTHORITY;
}

INLINE bool http_ends_path(__u8 byte)
{
	return byte <= ' ' || byte == '?' || byte == '#' || byte == ';';
}

/* A proxy is sent http://user:password@host/path, whose path begins at the third slash. */
INLINE void http_authority_byte(struct protocol_state *state, struct protocol_scratch *scratch)
{
	const __u8 byte = peek_byte(scratch);

	if (http_ends_path(byte)) {
		SHAPE_ADD(&state->draft, "/");
		state->requests.step = HTTP_QUERY;
	} else if (byte == '/' && ++state->requests.number == 3) {
		state->requests.step = HTTP_PATH;
	} else {
		scratch->at++;
	}
}

VERIFIED_ONCE int pg_http_path(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;
	for (int i = 0; i < 6 && bytes_in_chunk(scratch); i++) {
		if (http_ends_path(peek_byte(scratch)) || state->draft.is_cut) {
			pg_path_end_segment(&state->http.path, &state->draft);
			state->requests.step = HTTP_QUERY;
			break;
		}
		path_take(&state->http.path, &state->draft, take_byte(scratch));
	}
	return 0;
}

INLINE bool http_is_version_1(__u64 word)
{
	return word == WORD("HTTP/1.1") || word == WORD("HTTP/1.0");
}

INLINE void http_begin_headers(struct protocol_stream *stream)
{
	stream->flags = 0;
	stream->number = 0;
	stream->step = HTTP_REST_OF_HEADER;
}

INLINE void http_version(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (state->requests.word == WORD("HTTP/2.0") && VERB_IS(&state->verb, "PRI")) {
		stop_pairing(state, scratch, UNPAIRED_HTTP2);
	} else if (http_is_version_1(state->requests.word)) {
		confirm_kind(state);
		if (state->http.is_shaping && protocol_in_window(state))
			publish_draft(state, scratch);
		http_begin_headers(&state->requests);
	} else {
		pg_http_reject(state, scratch);
	}
}

VERIFIED_ONCE int pg_http_before_path(struct protocol_state *state,
				      struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	const struct protocol_stream *stream = &state->requests;

	if (is_at(stream, scratch, HTTP_START))
		http_begin_request(state, scratch);
	if (is_at(stream, scratch, HTTP_METHOD) && !http_method(state, scratch))
		return pg_http_reject(state, scratch);
	if (is_at(stream, scratch, HTTP_TARGET))
		http_begin_target(state, scratch);
	else if (is_at(stream, scratch, HTTP_AUTHORITY))
		http_authority_byte(state, scratch);
	return 0;
}

VERIFIED_ONCE int pg_http_after_path(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct protocol_stream *stream = &state->requests;

	for (int i = 0; i < 8 && is_at(stream, scratch, HTTP_QUERY); i++) {
		if (!seek_in_line(scratch, ' '))
			continue;
		if (peek_byte(scratch) != ' ')
			return pg_http_reject(state, scratch);
		scratch->at++;
		stream->step = HTTP_VERSION;
	}
	if (is_at(stream, scratch, HTTP_VERSION) && gather_in_line(stream, scratch, 8))
		http_version(state, scratch);
	return 0;
}

VERIFIED_ONCE int pg_http_status_line(struct protocol_state *state,
				      struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct protocol_stream *stream = &state->replies;

	if (!state->is_confirmed)
		return pg_alternate(state, scratch);
	if (stream->step == HTTP_START && gather_in_line(stream, scratch, 8)) {
		if (!http_is_version_1(stream->word))
			return pg_alternate(state, scratch);
		stream->step = HTTP_STATUS;
	}
	if (!is_at(stream, scratch, HTTP_STATUS) || !gather_in_line(stream, scratch, 4))
		return 0;

	const __u64 word = stream->word;

	if (mark_range(word, '0', '9') != 0x80808000)
		return pg_alternate(state, scratch);
	state->http.status = 100 * (word >> 8 & 15) + 10 * (word >> 16 & 15) + (word >> 24 & 15);
	if (state->owed && !state->status &&
	    (state->http.status >= 200 || state->http.status == 101))
		state->status = state->http.status;
	http_begin_headers(stream);
	return 0;
}

INLINE void http_end_reply(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (state->http.is_streaming || !state->owed) {
		state->http.is_streaming = false;
		return;
	}
	state->http.heads >>= 1;
	state->http.connects >>= 1;
	if (!--state->owed)
		end_window(state, scratch);
}

INLINE void http_end_message(struct protocol_state *state, struct protocol_stream *stream,
			     struct protocol_scratch *scratch)
{
	stream->step = HTTP_START;
	if (scratch->bytes.sent)
		http_end_reply(state, scratch);
	else if (state->phase == PROTOCOL_RECEIVING)
		state->phase = PROTOCOL_SERVING;
}

INLINE void http_begin_body(struct protocol_stream *stream)
{
	if (stream->flags & HTTP_IS_CHUNKED) {
		stream->number = 0;
		stream->step = HTTP_CHUNK_SIZE;
	} else {
		skip_then_resume(stream, stream->number, HTTP_END);
	}
}

VERIFIED_ONCE int pg_http_begin_reply_body(struct protocol_state *state,
					   struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;

	struct protocol_stream *stream = &state->replies;
	struct http_parser *http = &state->http;
	const __u16 status = http->status;

	if (status == 101 || (http->connects & 1 && status / 100 == 2)) {
		end_window(state, scratch);
		return stop_pairing(state, scratch, UNPAIRED_UPGRADE);
	}
	if (status < 200) {
		stream->step = HTTP_START;
		return 0;
	}
	if (http->heads & 1 || status == 204 || status == 304) {
		skip_then_resume(stream, 0, HTTP_END);
		return 0;
	}
	if (stream->flags & HTTP_IS_EVENT_STREAM && !(stream->flags & HTTP_HAS_LENGTH)) {
		end_window(state, scratch);
		count_unpaired(state, scratch, UNPAIRED_EVENT_STREAM);
		http->is_streaming = true;
		state->owed = 0;
	}
	if (stream->flags & (HTTP_HAS_LENGTH | HTTP_IS_CHUNKED)) {
		http_begin_body(stream);
		return 0;
	}
	stream->skip = ~0ULL;
	if (protocol_in_window(state))
		state->phase = PROTOCOL_UNTIL_CLOSE;
	else
		http->is_streaming = true;
	return 0;
}

INLINE void http_header(struct protocol_state *state, struct protocol_stream *stream,
			struct protocol_scratch *scratch)
{
	const __u32 line_start = scratch->at - stream->gathered;

	if (!gather_in_line(stream, scratch, 8))
		return;

	const __u64 name = lower_case(stream->word, 8);

	if (scratch->at - line_start != (stream->word == '\r')) {
		stream->step = stream->flags & HTTP_IN_TRAILERS ? HTTP_REST_OF_HEADER
			       : name == WORD("content-")	? HTTP_CONTENT
			       : name == WORD("transfer")	? HTTP_TRANSFER
								: HTTP_REST_OF_HEADER;
		return;
	}
	scratch->at++;
	if (stream->flags & HTTP_IN_TRAILERS)
		skip_then_resume(stream, 0, HTTP_END);
	else if (scratch->bytes.sent)
		pg_http_begin_reply_body(state, scratch);
	else
		http_begin_body(stream);
}

/* Passes over the headers that their first word rules out, which most are. */
INLINE void http_pass_headers(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	for (int i = 0; i < 16 && bytes_in_chunk(scratch); i++) {
		if (!pass_line(scratch))
			continue;

		const __u64 name = lower_case(peek_word(scratch), 8);

		if (bytes_in_chunk(scratch) < 8 || peek_byte(scratch) < ' ' ||
		    name == WORD("content-") || name == WORD("transfer")) {
			stream->step = HTTP_HEADER;
			return;
		}
	}
}

/* Goes on to NEXT if TEXT comes, in either case. */
#define HTTP_EXPECT(stream, scratch, text, next)                                                   \
	http_expect(stream, scratch, WORD(text), sizeof(text) - 1, next)

INLINE bool http_expect(struct protocol_stream *stream, struct protocol_scratch *scratch,
			__u64 text, __u32 size, enum http_step next)
{
	if (!gather_in_line(stream, scratch, size))
		return false;

	const bool matches = lower_case(stream->word, size) == text;

	stream->step = matches ? next : HTTP_REST_OF_HEADER;
	return matches;
}

/* Returns true once something else is next. */
INLINE bool pass_blanks(struct protocol_scratch *scratch)
{
	const __u64 word = peek_word(scratch);
	const __u32 there = at_most(bytes_in_chunk(scratch), 8);
	const __u32 count = before_mark(mark_others(mark_byte(word, ' ') | mark_byte(word, '\t')));

	scratch->at += at_most(count, there);
	return count < there;
}

/* The last coding decides. The word holds the last letters seen. */
INLINE void http_encoding_byte(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	if (peek_byte(scratch) != '\n') {
		const __u8 byte = take_byte(scratch);

		if (byte > ' ')
			stream->word = stream->word >> 8 | (__u64)(byte | 0x20) << 48;
		return;
	}
	if (stream->word == WORD("chunked"))
		stream->flags |= HTTP_IS_CHUNKED;
	stream->step = HTTP_REST_OF_HEADER;
}

INLINE void http_length_header(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	if (is_at(stream, scratch, HTTP_CONTENT)) {
		HTTP_EXPECT(stream, scratch, "lengt", HTTP_CONTENT_LENGTH);
		if (stream->step == HTTP_REST_OF_HEADER && scratch->bytes.sent &&
		    lower_case(stream->word, 5) == WORD("type:"))
			stream->step = HTTP_TYPE_VALUE;
	}
	if (is_at(stream, scratch, HTTP_CONTENT_LENGTH) &&
	    HTTP_EXPECT(stream, scratch, "h:", HTTP_LENGTH_VALUE))
		stream->number = 0;
	if (is_at(stream, scratch, HTTP_LENGTH_VALUE) && pass_blanks(scratch))
		stream->step = HTTP_LENGTH_DIGITS;
	if (is_at(stream, scratch, HTTP_LENGTH_DIGITS) && read_decimal(stream, scratch)) {
		stream->flags |= HTTP_HAS_LENGTH;
		stream->step = HTTP_REST_OF_HEADER;
	}
}

INLINE void http_type_header(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	if (is_at(stream, scratch, HTTP_TYPE_VALUE) && pass_blanks(scratch))
		stream->step = HTTP_TYPE;
	if (is_at(stream, scratch, HTTP_TYPE))
		HTTP_EXPECT(stream, scratch, "text/eve", HTTP_EVENT_TYPE);
	if (is_at(stream, scratch, HTTP_EVENT_TYPE) &&
	    HTTP_EXPECT(stream, scratch, "nt-strea", HTTP_REST_OF_HEADER))
		stream->flags |= HTTP_IS_EVENT_STREAM;
}

INLINE void http_encoding_header(struct protocol_stream *stream, struct protocol_scratch *scratch)
{
	if (is_at(stream, scratch, HTTP_TRANSFER))
		HTTP_EXPECT(stream, scratch, "-encodin", HTTP_TRANSFER_ENCODING);
	if (is_at(stream, scratch, HTTP_TRANSFER_ENCODING))
		HTTP_EXPECT(stream, scratch, "g:", HTTP_ENCODING_VALUE);
	for (int i = 0; i < 10 && is_at(stream, scratch, HTTP_ENCODING_VALUE); i++)
		http_encoding_byte(stream, scratch);
}

VERIFIED_ONCE int pg_http_headers(struct protocol_state *state, struct protocol_stream *stream,
				  struct protocol_scratch *scratch)
{
	if (!state || !stream || !scratch)
		return 0;
	if (stream->step == HTTP_REST_OF_HEADER)
		http_pass_headers(stream, scratch);
	if (is_at(stream, scratch, HTTP_HEADER))
		http_header(state, stream, scratch);
	http_length_header(stream, scratch);
	http_type_header(stream, scratch);
	http_encoding_header(stream, scratch);
	return 0;
}

/* The stream's gathered counts the digits. */
INLINE void http_chunk_size_byte(struct protocol_state *state, struct protocol_stream *stream,
				 struct protocol_scratch *scratch)
{
	const __u8 byte = peek_byte(scratch);
	const __u8 letter = (byte | 0x20) - 'a';

	if ((is_digit(byte) || letter < 6) && stream->gathered < 16) {
		stream->number = 16 * stream->number + (is_digit(byte) ? byte - '0' : letter + 10);
		stream->gathered++;
		scratch->at++;
	} else if (stream->gathered && (byte <= ' ' || byte == ';')) {
		stream->gathered = 0;
		stream->step = HTTP_REST_OF_CHUNK_LINE;
	} else {
		pg_alternate(state, scratch);
	}
}

INLINE void http_begin_chunk(struct protocol_stream *stream)
{
	if (stream->number) {
		skip_then(stream, stream->number + 2, HTTP_CHUNK_SIZE);
		stream->number = 0;
	} else {
		stream->flags |= HTTP_IN_TRAILERS;
		stream->step = HTTP_HEADER;
	}
}

VERIFIED_ONCE int pg_http_chunk_line(struct protocol_state *state, struct protocol_stream *stream,
				     struct protocol_scratch *scratch)
{
	if (!state || !stream || !scratch)
		return 0;
	for (int i = 0; i < 5 && is_at(stream, scratch, HTTP_CHUNK_SIZE); i++)
		http_chunk_size_byte(state, stream, scratch);
	if (is_at(stream, scratch, HTTP_REST_OF_CHUNK_LINE) && pass_line(scratch))
		http_begin_chunk(stream);
	return 0;
}

INLINE int http_step(struct protocol_state *state, struct protocol_stream *stream,
		     struct protocol_scratch *scratch)
{
	const __u8 step = stream->step;

	if (step == HTTP_END) {
		http_end_message(state, stream, scratch);
		return 0;
	}
	if (step >= HTTP_CHUNK_SIZE)
		return pg_http_chunk_line(state, stream, scratch);
	if (step >= HTTP_HEADER)
		return pg_http_headers(state, stream, scratch);
	if (scratch->bytes.sent)
		return pg_http_status_line(state, scratch);
	if (step == HTTP_PATH)
		return pg_http_path(state, scratch);
	return step < HTTP_PATH ? pg_http_before_path(state, scratch)
				: pg_http_after_path(state, scratch);
}
