/*
 * A socket's fields, cookie and storage. A hook on a tracepoint or a trampoline gets a pointer that
 * the verifier knows, and the kernel's helpers. Without those, a socket is only an address.
 */
#pragma once

#include "constants.h"
#include "net.h"
#include "request_table.bpf.h"

#define MOST_SOCKETS_BY_ADDRESS 131072

#define BY_ADDRESS (KERNEL_MAY_LACK_TRAMPOLINES && config.knows_sockets_by_address)
#define SOCKET_FIELD(socket, field) (BY_ADDRESS ? BPF_CORE_READ(socket, field) : (socket)->field)
#define SOCKET_BITS(socket, field)                                                                 \
	(BY_ADDRESS ? BPF_CORE_READ_BITFIELD_PROBED(socket, field)                                 \
		    : BPF_CORE_READ_BITFIELD(socket, field))

/* A socket that the target connected, or one at a port that only looks like the target's. */
struct other_socket {
	__u64 asked_at;
	__u64 answered_at;
	__u32 asked_by;
	__u32 is_peer;
};

/* It stands in for what the kernel would keep. The epoch and the port show up a missed free. */
struct known_socket {
	__u64 cookie;
	__u32 epoch;
	__u16 remote_port;
	__u16 is_other;
	struct other_socket other;
};

DEFINE_MAP(pg_sockets, SK_STORAGE, int, struct other_socket, 0, BPF_F_NO_PREALLOC);
DEFINE_MAP(pg_known_sockets, HASH, __u64, struct known_socket, MOST_SOCKETS_BY_ADDRESS,
	   BPF_F_NO_PREALLOC);

__u64 last_cookie;

static __always_inline bool is_unix(const struct sock *socket)
{
	return SOCKET_FIELD(socket, __sk_common.skc_family) == AF_UNIX;
}

/* Multipath TCP reads from one socket what arrives on others. */
static __always_inline bool is_stream_socket(const struct sock *socket)
{
	return SOCKET_FIELD(socket, sk_type) == SOCK_STREAM &&
	       (SOCKET_FIELD(socket, sk_protocol) == IPPROTO_TCP || is_unix(socket));
}

static __always_inline struct tcp_sock *tcp_of(struct sock *socket)
{
	if (BY_ADDRESS)
		return BPF_CORE_READ(socket, sk_protocol) == IPPROTO_TCP ? (void *)socket : NULL;
	return is_unix(socket) ? NULL : bpf_skc_to_tcp_sock(socket);
}

static __always_inline struct unix_sock *unix_of(struct sock *socket)
{
	if (BY_ADDRESS)
		return is_unix(socket) ? (void *)socket : NULL;
	return bpf_skc_to_unix_sock(socket);
}

/* The cookie of the socket at ADDRESS, or 0 if it has none and is not to get one. */
__noinline __u64 pg_cookie_at(__u64 address, bool creates)
{
	if (!BY_ADDRESS)
		return 0;

	const struct known_socket *known = bpf_map_lookup_elem(&pg_known_sockets, &address);

	if (!known && !creates)
		return 0;

	struct known_socket new = {
		.epoch = requests.epoch,
		.remote_port = BPF_CORE_READ((struct sock *)address, __sk_common.skc_dport),
	};

	if (known && known->epoch == new.epoch && known->remote_port == new.remote_port)
		return known->cookie;
	if (!creates)
		return 0;
	new.cookie = __sync_fetch_and_add(&last_cookie, 1) + 1;
	/* Another CPU may be doing the same. */
	bpf_map_update_elem(&pg_known_sockets, &address, &new, known ? BPF_ANY : BPF_NOEXIST);
	known = bpf_map_lookup_elem(&pg_known_sockets, &address);
	return known ? known->cookie : 0;
}

/* Gives it one if it has none. */
static __always_inline __u64 socket_cookie(struct sock *socket)
{
	return BY_ADDRESS ? pg_cookie_at((__u64)socket, true) : bpf_get_socket_cookie(socket);
}

/* That of whatever is at ADDRESS by now. */
static __always_inline __u64 cookie_at(__u64 address)
{
	return BY_ADDRESS ? pg_cookie_at(address, false)
			  : BPF_CORE_READ((struct sock *)address, __sk_common.skc_cookie.counter);
}

/* If not, it has none of ours. */
static __always_inline bool has_storage(const struct sock *socket)
{
	return BY_ADDRESS ? cookie_at((__u64)socket) != 0 : socket->sk_bpf_storage != NULL;
}

/* Of a unix socket that may have a struct connection, or 0. */
static __always_inline __u64 cookie_if_known(const struct sock *socket)
{
	if (BY_ADDRESS)
		return cookie_at((__u64)socket);
	return socket && socket->sk_bpf_storage ? socket->__sk_common.skc_cookie.counter : 0;
}

static __always_inline struct other_socket *other_socket_of(struct sock *socket, bool creates)
{
	if (!BY_ADDRESS)
		return bpf_sk_storage_get(&pg_sockets, socket, NULL,
					  creates ? BPF_SK_STORAGE_GET_F_CREATE : 0);

	const __u64 address = (__u64)socket;
	struct known_socket *known = pg_cookie_at(address, creates)
					     ? bpf_map_lookup_elem(&pg_known_sockets, &address)
					     : NULL;

	if (known && creates)
		known->is_other = 1;
	return known && known->is_other ? &known->other : NULL;
}
