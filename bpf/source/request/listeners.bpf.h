/*
 * Where the target listens. Data arrives in an interrupt, perhaps before its connection has any
 * owner, so only the listener tells whose request it is.
 */
#pragma once

#include <bpf/bpf_endian.h>

#include "net.h"
#include "request_table.bpf.h"
#include "source/conditions.bpf.h"
#include "source/request/stamps.bpf.h"
#include "target.bpf.h"

#define PORT_COUNT 65536
#define UNIX_CELLS 16384
#define CELL_IN_TARGET 0xff
#define IPV6_GROUPS 8

/*
 * A cell for each port, and for each hash of a unix address, so that bystanders leave without a
 * lookup. It is CELL_IN_TARGET, or counts the arrivals that were stamped there.
 */
struct listener_cells {
	__u8 at[PORT_COUNT + UNIX_CELLS];
};

DEFINE_MAP(pg_port_cells, ARRAY, __u32, struct listener_cells, 1, 0);

/* Compilers make a shift of this, which the verifier does not allow on a pointer. */
static __always_inline __u32 low_half(const void *pointer)
{
	__u32 half;

	asm("r1 = %1; %0 = w1" : "=w"(half) : "r"(pointer) : "r1");
	return half;
}

static __always_inline __u32 unix_cell(__u32 address)
{
	return PORT_COUNT + spread(address) % UNIX_CELLS;
}

static __always_inline __u8 *listener_cell(__u64 index)
{
	struct listener_cells *cells = LOOKUP(pg_port_cells, 0);

	barrier_var(index);
	return cells && index < sizeof(cells->at) ? &cells->at[index] : NULL;
}

static __always_inline bool cell_is_in_target(__u64 index)
{
	const __u8 *cell = listener_cell(index);

	return cell && *cell == CELL_IN_TARGET;
}

/* The address that a listener and the sockets that it accepts have in common. */
struct local_address {
	__u64 owner; /* a network namespace, or a struct unix_address */
	__u16 family;
	__u16 port;
	__u32 length; /* of the bytes, which are 0 for a wildcard */
	union {
		__u8 bytes[PG_ADDRESS_SIZE];
		__u16 groups[IPV6_GROUPS];
		__u64 words[PG_ADDRESS_SIZE / 8];
	};
};

static __always_inline void read_unix_address(struct unix_sock *socket, struct local_address *out)
{
	struct unix_address *address = BPF_CORE_READ(socket, addr);
	const __u64 length = clamp_size(BPF_CORE_READ(address, len) - sizeof(out->family),
					sizeof(address->name[0].sun_path));

	out->owner = (__u64)address;
	out->length = length;
	bpf_probe_read_kernel(out->bytes, length, address->name[0].sun_path);
	if (!out->bytes[0])
		out->bytes[0] = '@';
}

static __always_inline void read_ip_address(struct sock *socket, struct local_address *out)
{
	struct sock_common *common = &socket->__sk_common;

	out->owner = (__u64)BPF_CORE_READ(common, skc_net.net);
	out->port = BPF_CORE_READ(common, skc_num);
	if (!(BPF_CORE_READ_BITFIELD_PROBED(socket, sk_userlocks) & SOCK_BINDADDR_LOCK))
		return;
	out->length = out->family == AF_INET ? sizeof(__be32) : sizeof(out->groups);
	if (out->family == AF_INET)
		bpf_core_read(out->bytes, sizeof(__be32), &common->skc_rcv_saddr);
	else if (bpf_core_field_exists(common->skc_v6_rcv_saddr))
		bpf_core_read(out->bytes, sizeof(out->groups), &common->skc_v6_rcv_saddr);
}

/* Returns its key in pg_listeners. */
__noinline __u64 pg_read_local_address(__u64 socket, struct local_address *out)
{
	if (!out)
		return 0;
	*out = (struct local_address){
		.family = BPF_CORE_READ((struct sock *)socket, __sk_common.skc_family)};
	if (out->family == AF_UNIX)
		read_unix_address((struct unix_sock *)socket, out);
	else
		read_ip_address((struct sock *)socket, out);

	__u64 key = hash_word(out->owner, out->port);

	for (__u32 i = 0; i < PG_ADDRESS_SIZE / 8; i++)
		key = hash_word(key, out->words[i]);
	return key ?: 1;
}

/* Returns the key of the target's listener at SOCKET's address, or 0. */
__noinline __u64 pg_find_listener(__u64 socket)
{
	struct local_address address;
	const __u64 key = pg_read_local_address(socket, &address);

	return listener_find(key) ? key : 0;
}

/*
 * Appends what FORMAT makes of VALUE. Each ends differently, since one call that the compiler had
 * made of two, with either format, would have the verifier start over.
 */
#define APPEND(listener, format, value)                                                            \
	({                                                                                         \
		static const char format_[] = format;                                              \
		__u64 value_ = (__u64)(value);                                                     \
		const long size_ = bpf_snprintf((listener)->text + ((listener)->length & 63), 32,  \
						format_, &value_, sizeof(value_));                 \
		(listener)->length += size_ - 1;                                                   \
		asm volatile("" : : "i"(__COUNTER__) : "memory");                                  \
	})

struct ipv6_spelling {
	struct pg_listener *listener;
	const struct local_address *address;
	__u16 run;
	__u16 zeros_from; /* the longest run of them, which "::" stands for */
	__u16 zeros;
};

static long find_zeros(__u32 index, struct ipv6_spelling *spelling)
{
	spelling->run = spelling->address->groups[index % IPV6_GROUPS] ? 0 : spelling->run + 1;
	if (spelling->run > 1 && spelling->run > spelling->zeros) {
		spelling->zeros = spelling->run;
		spelling->zeros_from = index + 1 - spelling->run;
	}
	return 0;
}

static long spell_group(__u32 index, struct ipv6_spelling *spelling)
{
	const __u16 group = bpf_ntohs(spelling->address->groups[index % IPV6_GROUPS]);

	if (index - spelling->zeros_from < spelling->zeros) {
		if (index == spelling->zeros_from)
			APPEND(spelling->listener, ":%c", ':');
	} else if (!index || (spelling->zeros && index == spelling->zeros_from + spelling->zeros)) {
		APPEND(spelling->listener, "%x", group);
	} else {
		APPEND(spelling->listener, ":%x", group);
	}
	return 0;
}

__noinline int pg_spell_address(struct pg_listener *listener, const struct local_address *address)
{
	if (!listener || !address)
		return 0;
	if (address->family == AF_UNIX) {
		listener->length = bpf_probe_read_kernel_str(listener->text, sizeof(listener->text),
							     address->bytes) -
				   1;
		return 0;
	}
	if (address->length && address->family == AF_INET) {
		APPEND(listener, "%pI4", address->bytes);
	} else if (!address->words[0] && !address->groups[4] && address->groups[5] == 0xffff) {
		/* A JVM binds to an IPv4 address in this form. */
		APPEND(listener, "%pI4", &address->groups[6]);
	} else if (address->length) {
		/* The zeros are read from memory, or the verifier may check one round only. */
		struct ipv6_spelling spelling = {listener, address, listener->length,
						 listener->length, listener->length};

		bpf_loop(IPV6_GROUPS, find_zeros, &spelling, 0);
		APPEND(listener, "%c", '[');
		bpf_loop(IPV6_GROUPS, spell_group, &spelling, 0);
		APPEND(listener, "%c", ']');
	}
	APPEND(listener, ":%u", address->port);
	return 0;
}

/* Returns its key. */
__noinline __u64 pg_add_listener(__u64 socket)
{
	struct local_address address;
	const __u64 key = pg_read_local_address(socket, &address);
	struct pg_listener *listener = listener_find(key);

	if (listener)
		return key;

	struct pg_listener new = {.port = address.port};
	__u8 *cell =
		listener_cell(address.family == AF_UNIX ? unix_cell(address.owner) : address.port);

	pg_spell_address(&new, &address);
	new.hash = shared.seed;
	for (__u32 i = 0; i < PG_ADDRESS_SIZE / 8; i++)
		new.hash = hash_word(new.hash, ((__u64 *)new.text)[i]);
	bpf_map_update_elem(&pg_listeners, &key, &new, BPF_NOEXIST);
	if (cell)
		*cell = CELL_IN_TARGET;
	return key;
}

/* SOCKET belongs to TASK, of the target, and listens or was accepted. Returns its key. */
static __always_inline __u64 add_listener(struct sock *socket, struct task_struct *task)
{
	const __u64 key = pg_add_listener(address_of(socket));
	struct pg_listener *listener = listener_find(key);

	if (listener) {
		listener->pid = pid_of(task);
		note_cgroup(&listener->cgroup, task);
	}
	return key;
}

/* Whether the stream socket at ADDRESS listens, or was accepted. */
__noinline bool pg_is_server_socket(__u64 address)
{
	struct sock *socket = (struct sock *)address;
	const __u16 family = BPF_CORE_READ(socket, __sk_common.skc_family);

	if (family == AF_UNIX) {
		struct unix_sock *local = (struct unix_sock *)address;
		struct unix_address *own = BPF_CORE_READ(local, addr);
		struct unix_sock *peer = (struct unix_sock *)BPF_CORE_READ(local, peer);

		/* An accepted socket shares its listener's address. A client may have bound its
		 * own. */
		return own && (BPF_CORE_READ(own, refcnt.refs.counter) > 1 ||
			       (peer ? !BPF_CORE_READ(peer, addr)
				     : BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_LISTEN));
	}
	if (family != AF_INET && family != AF_INET6)
		return false;
	/* An accepted socket inherits its listener's backlog, but that may be 0. */
	return BPF_CORE_READ(socket, sk_max_ack_backlog) ||
	       BPF_CORE_READ(socket, __sk_common.skc_state) == TCP_LISTEN ||
	       (cell_is_in_target(BPF_CORE_READ(socket, __sk_common.skc_num)) &&
		pg_find_listener(address));
}

/* The loader runs it over every open file, to learn of the listeners that the target has. */
SEC("iter/task_file")
int pg_listeners_of(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct file *open_file = ctx->file;
	struct socket *file = open_file ? bpf_sock_from_file(open_file) : NULL;

	if (!task || !file)
		return 0;

	struct sock *socket = file->sk;

	if (socket && socket->sk_type == SOCK_STREAM && task_in_target(task) &&
	    pg_is_server_socket(address_of(socket)))
		add_listener(socket, task);
	return 0;
}
