/* The kernel's sockets. */
#pragma once

#include "fs.h"

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define IPPROTO_TCP 6
#define MSG_OOB 1
#define MSG_PEEK 2
#define MSG_TRUNC 0x20
#define MSG_ERRQUEUE 0x2000
#define O_NONBLOCK 04000
#define TCP_FIN_WAIT1 4
#define TCP_CLOSE 7
#define TCP_CLOSE_WAIT 8
#define TCP_LAST_ACK 9
#define TCP_LISTEN 10
#define RCV_SHUTDOWN 1
#define SEND_SHUTDOWN 2
#define SOCK_DEAD 0 /* these two are bits of skc_flags */
#define SOCK_DONE 1
#define SOCK_NOSPACE 2 /* of a struct socket's flags */
#define SOCK_BINDADDR_LOCK 4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct in6_addr {
	union {
		__u8 u6_addr8[16];
	} in6_u;
};

typedef struct refcount_struct {
	atomic_t refs;
} refcount_t;

typedef struct {
	__s64 counter;
} atomic64_t;

typedef struct {
	struct net *net;
} possible_net_t;

struct sk_buff_head {
	__u32 qlen;
};

struct sock_common {
	atomic64_t skc_cookie;
	unsigned long skc_flags;
	possible_net_t skc_net;
	__be32 skc_daddr;
	__be32 skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	volatile unsigned char skc_state;
	struct in6_addr skc_v6_daddr;
	struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
	struct sock_common __sk_common; /* NOLINT(bugprone-reserved-identifier) */
	struct sk_buff_head sk_receive_queue;
	struct socket *sk_socket;
	struct bpf_local_storage *sk_bpf_storage;
	refcount_t sk_wmem_alloc;
	int sk_sndbuf;
	int sk_err;
	__u8 sk_shutdown;
	__u8 sk_userlocks;
	__u16 sk_protocol;
	__u16 sk_type;
	__u32 sk_max_ack_backlog;
};

struct inet_connection_sock {
	const struct tcp_ulp_ops *icsk_ulp_ops;
};

struct tcp_sock {
	struct inet_connection_sock inet_conn;
	__u32 rcv_nxt;
	__u32 copied_seq;
	__u32 snd_nxt;
	__u32 snd_una;
	__u32 write_seq;
	__u64 tcp_wstamp_ns;
	bool is_mptcp;
};

struct socket {
	unsigned long flags;
	struct file *file;
	struct sock *sk;
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	refcount_t refcnt;
	int len;
	struct sockaddr_un name[0];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

#pragma clang attribute pop
