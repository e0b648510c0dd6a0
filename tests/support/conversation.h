/* Feeds a connection's bytes to the protocol parsers on the host, in pieces of any size. */
#pragma once

#include <string.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "protocol/feed.h"

#define REMEMBERED_STATEMENTS 64

struct conversation {
	struct protocol_state state;
	struct protocol_scratch scratch;
};

typedef __u32 feed_function(struct protocol_state *state, struct protocol_scratch *scratch);

/* How to cut what is read or sent. */
struct cutting {
	size_t first; /* the first piece's size; 0 for no cut */
	size_t later; /* each later one's; 0 for all the rest */
	bool as_vectors;
};

static struct {
	__u64 name;
	struct shape shape;
} statements[REMEMBERED_STATEMENTS];
static size_t statement_count;

static void remember_statement(__u64 name, const struct shape *shape)
{
	statements[statement_count % REMEMBERED_STATEMENTS].name = name;
	statements[statement_count++ % REMEMBERED_STATEMENTS].shape = *shape;
}

static const struct shape *recall_statement(__u64 name)
{
	for (size_t age = 1; age <= statement_count && age <= REMEMBERED_STATEMENTS; age++)
		if (statements[(statement_count - age) % REMEMBERED_STATEMENTS].name == name)
			return &statements[(statement_count - age) % REMEMBERED_STATEMENTS].shape;
	return NULL;
}

static inline void conversation_start(struct conversation *conversation)
{
	static __u64 connections;

	memset(&conversation->state, 0, sizeof(conversation->state));
	/* Nothing may depend on what an earlier call left there. */
	memset(&conversation->scratch, '\n', sizeof(conversation->scratch));
	conversation->scratch.bytes.connection = ++connections;
	statement_count = 0;
}

/* DATA is NULL for bytes that cannot be seen. Returns the events of all the pieces. */
static inline __u32 conversation_feed(struct conversation *conversation, feed_function *feed,
				      bool sent, const void *data, size_t size,
				      struct cutting cutting)
{
	auto_free struct iovec *vectors =
		cutting.as_vectors ? xcalloc(size + 2, sizeof(*vectors)) : NULL;
	struct protocol_bytes *bytes = &conversation->scratch.bytes;
	size_t vector_count = 1; /* the first is empty */
	__u32 events = 0;

	for (size_t at = 0, count; at < size; at += count) {
		const __u64 address = data ? (__u64)data + at : 0;

		count = at_most((at ? cutting.later : cutting.first) ?: size, size - at);
		if (vectors) {
			vectors[vector_count++] = (struct iovec){(void *)address, count};
			continue;
		}
		*bytes = (struct protocol_bytes){bytes->connection, address, count, 0, sent};
		events |= feed(&conversation->state, &conversation->scratch);
	}
	if (!vectors)
		return events;
	/* As after a short write, there is more in the vectors than was sent. */
	vectors[vector_count - 1].iov_len += 100;
	*bytes = (struct protocol_bytes){bytes->connection, (__u64)vectors, size, vector_count,
					 sent};
	return feed(&conversation->state, &conversation->scratch);
}
