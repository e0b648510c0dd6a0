/*
 * What the bytes on an accepted socket say about its requests: where each begins and ends, and its
 * shape. feed.h takes the bytes; this is what its caller sees. It is plain C, for BPF and the host.
 */
#pragma once

#include "parsers.h"

#define PROTOCOL_CHUNK_SIZE 512

enum protocol_kind {
	PROTOCOL_UNKNOWN,
	PROTOCOL_HTTP,
	PROTOCOL_POSTGRES,
	PROTOCOL_REDIS,
	PROTOCOL_TLS,
};

/* Requests that overlap, as in a pipeline, share one window. */
enum protocol_phase {
	PROTOCOL_IDLE,
	PROTOCOL_UNSURE, /* no window yet, but what was read may prove to be a request's start */
	/* From here to PROTOCOL_MAY_END, a window is open. */
	PROTOCOL_RECEIVING,   /* the client owes the rest of its request */
	PROTOCOL_SERVING,     /* the server owes a reply, or the rest of one */
	PROTOCOL_UNTIL_CLOSE, /* the last byte sent is the end, if a request or the close follows */
	PROTOCOL_MAY_END,     /* the same, and also if a quiet period follows */
	PROTOCOL_UNPAIRED,    /* for good */
};

enum protocol_unpaired {
	UNPAIRED_NONE,
	UNPAIRED_HTTP2,
	UNPAIRED_UPGRADE, /* or a tunnel */
	UNPAIRED_EVENT_STREAM,
	UNPAIRED_SUBSCRIPTION,
	UNPAIRED_REPLICATION,
	UNPAIRED_NO_REPLIES,
	UNPAIRED_NOT_ALTERNATING,
	UNPAIRED_COUNT,
};

/* What one read or send caused, to be handled in this order. */
enum protocol_event {
	PROTOCOL_ENDED_EARLIER = 1 << 0, /* the open window ended with the last byte of reply */
	PROTOCOL_BEGAN = 1 << 1,
	PROTOCOL_SHAPED = 1 << 2,   /* the scratch holds the open window's shape, or a better one */
	PROTOCOL_ANSWERED = 1 << 3, /* some of these bytes were reply */
	PROTOCOL_ENDED = 1 << 4,    /* and its last */
	/* Once for a connection. A window that is still open was no request, and is dropped. */
	PROTOCOL_CANNOT_PAIR = 1 << 5,
};

/* All zero for a connection of which nothing has been seen, new or not. */
struct protocol_state {
	__u8 kind;     /* enum protocol_kind */
	__u8 phase;    /* enum protocol_phase */
	__u8 unpaired; /* enum protocol_unpaired */
	bool inferred; /* the window's end comes from alternation, not from framing */
	__u16 status;  /* HTTP's, or 0 */

	/* The rest is the parsers' own. */
	bool is_confirmed; /* the kind is more than a guess from a first byte */
	bool was_quiet;	   /* a quiet period ended the last window */
	bool may_be_postgres;
	__u8 guesses; /* since one was confirmed */
	__u32 owed;   /* replies */
	struct protocol_stream requests;
	struct protocol_stream replies;
	struct verb verb;
	union {
		struct http_parser http;
		struct postgres_parser postgres;
		struct redis_parser redis;
		struct tls_parser tls;
	};
	struct shape draft; /* may hold a part of a secret until it is published */
};

/* The bytes of one read or send. */
struct protocol_bytes {
	__u64 connection; /* a number that no other connection has had */
	__u64 address;	  /* in user or kernel memory, or 0 if they cannot be seen */
	__u32 size;
	__u32 vectors; /* if not 0, ADDRESS is of this many struct iovec */
	bool sent;     /* by the server */
};

/* Holds nothing between calls. Programs that can interrupt each other need one each. */
struct protocol_scratch {
	struct protocol_bytes bytes; /* the caller fills this in */
	struct shape shape;	     /* after PROTOCOL_SHAPED */

	/* The rest is the reader's own. */
	__u64 next;	  /* the address of the first byte that is not yet copied or skipped */
	__u32 contiguous; /* how many are there */
	__u32 left;	  /* and in all */
	__u32 events;
	__u32 at; /* in the chunk */
	__u32 end;
	__u8 chunk[PROTOCOL_CHUNK_SIZE + 8];
};

static inline bool protocol_in_window(const struct protocol_state *state)
{
	return state->phase >= PROTOCOL_RECEIVING && state->phase <= PROTOCOL_MAY_END;
}
