/* How far each end has got with closing a connection. */
#pragma once

#include "source/request/socket.bpf.h"
#include "source/request/stamps.bpf.h"

__noinline int pg_note_closing(struct closing *closing, __u32 steps, __u64 time)
{
	if (!closing)
		return 0;
	if (steps & (CLIENT_LISTENS | CLIENT_GONE))
		steps |= CLIENT_FINISHED;

	const __u32 before = closing->steps;
	const __u32 new = steps & ~before;

	if (new &CLIENT_FINISHED || (new &CLIENT_GONE &&before &CLIENT_LISTENS))
		closing->client_at = time;
	if (new &SERVER_CLOSED)
		closing->server_at = time;
	__sync_fetch_and_or(&closing->steps, steps);
	return 0;
}

static __always_inline void copy_closing(struct closing *to, const struct closing *from)
{
	if (!(from->steps & ~to->steps))
		return;
	pg_note_closing(to, from->steps & ~SERVER_CLOSED, from->client_at);
	pg_note_closing(to, from->steps & SERVER_CLOSED, from->server_at);
}

/* The steps that the socket at ADDRESS shows. It may have been freed, unless it has COOKIE. */
__noinline __u32 pg_read_closing(__u64 address, __u64 cookie)
{
	struct sock *socket = (struct sock *)address;
	const __u8 shutdown = BPF_CORE_READ_BITFIELD_PROBED(socket, sk_shutdown);

	if (cookie_at(address) != cookie ||
	    BPF_CORE_READ(socket, __sk_common.skc_flags) & 1 << SOCK_DEAD)
		return SERVER_CLOSED;
	if (BPF_CORE_READ(socket, __sk_common.skc_family) == AF_UNIX) {
		if (shutdown == (RCV_SHUTDOWN | SEND_SHUTDOWN))
			return CLIENT_GONE;
		return shutdown == RCV_SHUTDOWN ? CLIENT_LISTENS : shutdown ? SERVER_CLOSED : 0;
	}
	if (BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_CLOSE)
		return CLIENT_GONE;
	return (shutdown & RCV_SHUTDOWN ? CLIENT_FINISHED : 0) |
	       (shutdown & SEND_SHUTDOWN ? SERVER_CLOSED : 0);
}

/* Brings CLOSING up to date with the socket. */
__noinline int pg_poll_closing(struct closing *closing, __u64 socket, __u64 cookie, __u64 now)
{
	const __u32 steps = pg_read_closing(socket, cookie);

	if (!closing || !(steps & ~closing->steps))
		return 0;

	const __u64 client_at = stamp_time(STAMP_CLIENT_CLOSE, cookie);

	if (client_at)
		pg_note_closing(closing, CLIENT_GONE, client_at);
	return pg_note_closing(closing, steps, stamp_time(STAMP_SERVER_CLOSE, cookie) ?: now);
}

static __always_inline void poll_request(struct request *request, __u64 now)
{
	struct tcp_sock *tcp = (struct tcp_sock *)request->socket;

	pg_poll_closing(&request->closing, request->socket, request->cookie, now);
	if (stamp_time(STAMP_SEND, request->cookie) >
	    later(request->facts.read_at ?: PG_NEVER, request->facts.replied_at))
		request->is_sending = 1;
	/* A client that has closed answers data with a reset, and one that listens acknowledges it.
	 */
	if (request->unconfirmed && request->closing.steps == CLIENT_FINISHED &&
	    (__s32)(BPF_CORE_READ(tcp, snd_una) - request->sent_at_reply) >= 0)
		pg_note_closing(&request->closing, CLIENT_LISTENS, now);
}

/* Whether the client stopped first, and nothing shows that it went on listening. */
static __always_inline bool client_left(const struct closing *closing)
{
	if (closing->steps & SERVER_CLOSED && closing->server_at < closing->client_at)
		return false;
	return closing->steps & CLIENT_GONE ||
	       (closing->steps & (CLIENT_FINISHED | CLIENT_LISTENS)) == CLIENT_FINISHED;
}
