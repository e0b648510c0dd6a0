/*
 * The maps through which gate.bpf.h reaches its owner, perfgate or libperfgate. Compiled objects
 * depend on these layouts, so they never change: a new one gets new map names.
 */
#ifndef PERFGATE_GATE_ABI_H
#define PERFGATE_GATE_ABI_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define PERFGATE_ALL_CPUS (-1)

/* A switch's state holds its depth, and above that its turn: how often it has come on. */
#define PERFGATE_DEPTH_BITS 20
#define PERFGATE_MAX_DEPTH ((1U << PERFGATE_DEPTH_BITS) - 1)

/* pg_switches_v1: key 0 is for all CPUs, and key N + 1 for CPU N. */
struct perfgate_switch {
	__u64 state;
	__u64 owners[7]; /* the owner's to use */
};

/* The state after one more on or off. Both ends saturate. */
static inline __attribute__((always_inline)) __u64 perfgate_switch_step(__u64 state, int on)
{
	const __u64 depth = state & PERFGATE_MAX_DEPTH;

	if (!on)
		return depth ? state - 1 : state;
	if (!depth)
		return state + (1U << PERFGATE_DEPTH_BITS) + 1;
	return depth < PERFGATE_MAX_DEPTH ? state + 1 : state;
}

enum perfgate_operation {
	PERFGATE_REQUEST_FREE,
	PERFGATE_REQUEST_FILLING,
	PERFGATE_REQUEST_SWITCH_ON,
	PERFGATE_REQUEST_SWITCH_OFF,
	PERFGATE_REQUEST_THREAD_OPEN,
	PERFGATE_REQUEST_THREAD_CLOSE
};

struct perfgate_request {
	__u64 operation; /* written last */
	__u64 time;	 /* bpf_ktime_get_ns() */
	__u64 subject;	 /* a switch's key, or a thread's id in the initial pid namespace */
	__u64 turn;	 /* of a switch */
};

/* A thread outside the target, whose requests are not worth an interrupt for a while. */
struct perfgate_outsider {
	__u64 tid;
	__u64 until;
};

enum perfgate_owner {
	PERFGATE_OWNER_AWAY,	 /* not started, paused or gone */
	PERFGATE_OWNER_SWITCHES, /* reads the switches, and takes no requests */
	PERFGATE_OWNER_REQUESTS
};

#define PERFGATE_REQUESTS 16
#define PERFGATE_OUTSIDERS 16

/*
 * pg_mailbox_v1 holds a queue of requests for each CPU. pg_kicks_v1 holds a ring buffer for each
 * CPU, whose forced wake-up raises the interrupt in which the owner empties the queue. One ring
 * would not do: its wake-up can be pending on only one CPU at a time.
 */
struct perfgate_queue {
	__u64 owner;
	__u64 calls;
	__u64 dropped_opens; /* requests that found no room */
	__u64 dropped_closes;
	__u64 dropped_switches;
	__u64 reserved[3];
	struct perfgate_request requests[PERFGATE_REQUESTS];
	struct perfgate_outsider outsiders[PERFGATE_OUTSIDERS]; /* by tid, modulo their number */
};

#endif
