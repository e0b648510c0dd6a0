/*
 * Notes on sockets whose storage a hook cannot reach, or that have none. A later note may overwrite
 * one, and a time is then less exact.
 */
#pragma once

#include "maps.bpf.h"

#define STAMPS 8192

/* Each is of a socket's cookie, unless it says otherwise. */
enum stamp_kind {
	STAMP_ARRIVAL = 1,
	STAMP_TCP_CLOSE, /* of the two ports; its detail is an enum closing_step */
	/* These are of a unix socket that was accepted. */
	STAMP_SEND, /* its detail is the sender */
	STAMP_CLIENT_CLOSE,
	STAMP_SERVER_CLOSE,
};

struct stamp {
	__u64 key;
	__u64 time;
	__u64 detail;
};

DEFINE_MAP(pg_stamps, ARRAY, __u32, struct stamp, STAMPS, 0);

static __always_inline __u32 spread(__u32 number)
{
	return number * 0x9e3779b1U >> 16;
}

static __always_inline __u64 stamp_key(enum stamp_kind kind, __u64 id)
{
	return id << 3 | kind;
}

static __always_inline struct stamp *stamp_find(enum stamp_kind kind, __u64 id)
{
	struct stamp *stamp = LOOKUP(pg_stamps, spread(stamp_key(kind, id)) % STAMPS);

	return stamp && stamp->key == stamp_key(kind, id) ? stamp : NULL;
}

static __always_inline __u64 stamp_time(enum stamp_kind kind, __u64 id)
{
	const struct stamp *stamp = stamp_find(kind, id);

	return stamp ? stamp->time : 0;
}

static __always_inline void stamp_now(enum stamp_kind kind, __u64 id, __u64 detail)
{
	struct stamp *stamp = LOOKUP(pg_stamps, spread(stamp_key(kind, id)) % STAMPS);

	if (!stamp)
		return;
	stamp->time = bpf_ktime_get_ns();
	stamp->detail = detail;
	barrier();
	stamp->key = stamp_key(kind, id);
}
