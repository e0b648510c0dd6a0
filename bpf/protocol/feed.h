/* Takes a connection's bytes as they are read and sent. */
#pragma once

#include "protocol.h"

/* Returns a set of enum protocol_event. */
__noinline __u32 pg_protocol_feed(struct protocol_state *state, struct protocol_scratch *scratch)
{
	if (!state || !scratch || state->phase == PROTOCOL_UNPAIRED)
		return 0;

	const __u8 phase = state->phase;

	state->inferred = true;
	if (scratch->bytes.sent) {
		if (phase == PROTOCOL_IDLE)
			return 0;
		state->phase = PROTOCOL_MAY_END;
		return PROTOCOL_ANSWERED;
	}
	state->phase = PROTOCOL_SERVING;
	if (phase == PROTOCOL_MAY_END)
		return PROTOCOL_ENDED_EARLIER | PROTOCOL_BEGAN;
	return phase == PROTOCOL_IDLE ? PROTOCOL_BEGAN : 0;
}

/* The caller has ended the window, because a quiet period followed PROTOCOL_MAY_END. */
static __always_inline void protocol_fell_quiet(struct protocol_state *state)
{
	state->phase = PROTOCOL_IDLE;
}

/* For what only the caller's clock can tell. Returns whether the connection is yet to be counted. */
static __always_inline bool protocol_give_up(struct protocol_state *state,
					     enum protocol_unpaired why)
{
	const bool is_first = !state->unpaired;

	state->phase = PROTOCOL_UNPAIRED;
	state->unpaired = why;
	return is_first;
}
