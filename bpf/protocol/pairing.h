/* The changes of phase that all the parsers share, and pairing by alternation alone. */
#pragma once

#include "reader.h"

INLINE bool may_have_ended(const struct protocol_state *state)
{
	return state->phase == PROTOCOL_UNTIL_CLOSE || state->phase == PROTOCOL_MAY_END;
}

/* A request's first byte has been read. Returns whether it opens a window. */
INLINE bool begin_request(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (state->phase == PROTOCOL_RECEIVING || state->phase == PROTOCOL_SERVING)
		return false;
	scratch->events |= PROTOCOL_BEGAN | (may_have_ended(state) ? PROTOCOL_ENDED_EARLIER : 0);
	state->phase = PROTOCOL_RECEIVING;
	state->status = 0;
	state->was_quiet = false;
	state->inferred = state->kind == PROTOCOL_UNKNOWN || state->kind == PROTOCOL_TLS;
	return true;
}

/* What has been read may be no request, but it does come after the last reply. */
INLINE void become_unsure(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (may_have_ended(state))
		scratch->events |= PROTOCOL_ENDED_EARLIER;
	else if (state->phase != PROTOCOL_IDLE)
		return;
	state->phase = PROTOCOL_UNSURE;
}

INLINE void become_sure_of_no_request(struct protocol_state *state)
{
	if (state->phase == PROTOCOL_UNSURE)
		state->phase = PROTOCOL_IDLE;
}

INLINE void end_window(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!protocol_in_window(state))
		return;
	scratch->events |= PROTOCOL_ENDED;
	state->phase = PROTOCOL_IDLE;
}

INLINE void confirm_kind(struct protocol_state *state)
{
	if (!state->is_confirmed && state->phase == PROTOCOL_SERVING)
		state->phase = PROTOCOL_RECEIVING;
	state->is_confirmed = true;
	state->guesses = 0;
}

INLINE void count_unpaired(struct protocol_state *state, struct protocol_scratch *scratch,
			   enum protocol_unpaired why)
{
	if (!state->unpaired)
		scratch->events |= PROTOCOL_CANNOT_PAIR;
	state->unpaired = why;
}

INLINE int stop_pairing(struct protocol_state *state, struct protocol_scratch *scratch,
			enum protocol_unpaired why)
{
	count_unpaired(state, scratch, why);
	state->phase = PROTOCOL_UNPAIRED;
	reader_stop(scratch);
	return 0;
}

/* Starts a parser afresh. */
INLINE void set_protocol(struct protocol_state *state, __u8 kind)
{
	state->kind = kind;
	state->is_confirmed = false;
	state->owed = 0;
	state->requests = state->replies = (struct protocol_stream){};
	_Static_assert(sizeof(state->postgres) >= sizeof(state->http), "the largest clears all");
	__builtin_memset(&state->postgres, 0, sizeof(state->postgres));
}

/* Bytes of a reply that has no framing. PHASE says how it may end. */
INLINE void infer_reply(struct protocol_state *state, struct protocol_scratch *scratch,
			enum protocol_phase phase)
{
	if (state->phase == PROTOCOL_UNSURE)
		begin_request(state, scratch);
	if (protocol_in_window(state)) {
		scratch->events |= PROTOCOL_ANSWERED;
		state->phase = phase;
	} else if (state->was_quiet) {
		stop_pairing(state, scratch, UNPAIRED_NOT_ALTERNATING);
	}
}

/*
 * The bytes are of no known protocol, or cannot be seen. The rest of this window is paired by
 * alternation, and the next request may be recognised again.
 */
VERIFIED_ONCE int pg_alternate(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch)
		return 0;
	if (state->kind != PROTOCOL_UNKNOWN)
		set_protocol(state, PROTOCOL_UNKNOWN);
	reader_stop(scratch);
	if (scratch->bytes.sent) {
		infer_reply(state, scratch, PROTOCOL_MAY_END);
	} else {
		begin_request(state, scratch);
		state->phase = PROTOCOL_SERVING;
	}
	if (protocol_in_window(state))
		state->inferred = true;
	return 0;
}
