/* Which end of a connection a socket is, and the address that it goes by. */
#pragma once

#include <bpf/bpf_endian.h>

#include "maps.bpf.h"
#include "net.h"

static __always_inline void describe_unix_socket(struct unix_sock *socket, bool is_listening,
						 bool is_datagram, struct pg_address *out)
{
	struct unix_address *own = BPF_CORE_READ(socket, addr);
	struct unix_sock *peer = (struct unix_sock *)BPF_CORE_READ(socket, peer);
	struct unix_address *named = BPF_CORE_READ(peer, addr);

	/* An accepted socket shares its listener's address. A client may have bound its own. */
	if (own && (!named || (!is_datagram && BPF_CORE_READ(own, refcnt.refs.counter) > 1))) {
		out->kind = is_listening || is_datagram ? PG_ON_LISTENER : PG_ON_CLIENT;
		named = own;
	} else {
		out->kind = named || !peer ? PG_ON_PEER : PG_ON_PIPE;
	}
	if (!named)
		return;

	const __u64 size =
		clamp_size(BPF_CORE_READ(named, len) - sizeof(out->family), sizeof(out->path));

	out->family = AF_UNIX;
	out->path_size = size;
	bpf_probe_read_kernel(out->path, size, named->name[0].sun_path);
}

static __always_inline void describe_ip_socket(struct sock *socket, __u16 family, bool is_listening,
					       struct pg_address *out)
{
	struct sock_common *common = &socket->__sk_common;
	const __u16 peer_port = bpf_ntohs(BPF_CORE_READ(common, skc_dport));
	/* An accepted socket inherits its listener's backlog, and whether that had an address. */
	const bool serves = is_listening || BPF_CORE_READ(socket, sk_max_ack_backlog);

	if (!serves && !peer_port)
		return;
	out->kind = is_listening ? PG_ON_LISTENER : serves ? PG_ON_CLIENT : PG_ON_PEER;
	out->family = family;
	out->port = serves ? BPF_CORE_READ(common, skc_num) : peer_port;
	__builtin_memset(out->ip, 0, sizeof(out->ip));
	if (serves && !(BPF_CORE_READ_BITFIELD_PROBED(socket, sk_userlocks) & SOCK_BINDADDR_LOCK))
		return;
	if (family == AF_INET && serves)
		bpf_core_read(out->ip, sizeof(__be32), &common->skc_rcv_saddr);
	else if (family == AF_INET)
		bpf_core_read(out->ip, sizeof(__be32), &common->skc_daddr);
	else if (bpf_core_field_exists(common->skc_v6_daddr) && serves)
		bpf_core_read(out->ip, sizeof(out->ip), &common->skc_v6_rcv_saddr);
	else if (bpf_core_field_exists(common->skc_v6_daddr))
		bpf_core_read(out->ip, sizeof(out->ip), &common->skc_v6_daddr);
}

/* ADDRESS is that of a struct sock. */
__noinline int pg_describe_socket(__u64 address, struct pg_address *out)
{
	struct sock *socket = (struct sock *)address;
	const __u16 family = BPF_CORE_READ(socket, __sk_common.skc_family);
	const bool is_listening = BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_LISTEN;

	if (!out)
		return 0;
	out->kind = PG_ON_UNKNOWN;
	out->family = 0;
	if (family == AF_INET || family == AF_INET6)
		describe_ip_socket(socket, family, is_listening, out);
	else if (family == AF_UNIX && bpf_core_type_exists(struct unix_sock))
		describe_unix_socket((struct unix_sock *)socket, is_listening,
				     BPF_CORE_READ(socket, sk_type) == SOCK_DGRAM, out);
	return 0;
}
