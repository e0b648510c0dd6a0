/* A finished window and what it holds, as the recorder hands them to the capture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi.h"
#include "model/stack.h"

struct thread {
	uint32_t pid;
	uint32_t tid;
	char comm[PG_COMM_SIZE]; /* terminated, but any bytes */
};

/* What is known of a request. Its window starts at its arrival, and is listed under the replier. */
struct request_facts {
	uint64_t read_at;     /* its first read, or 0 if nobody read it */
	struct thread reader; /* tid 0 if the read was not seen */
	uint64_t replied_at;  /* the last send of its reply, or 0; the rest is as of then */
	uint64_t ran_from;    /* the replier's last switch-in, or 0 if unknown */
	uint64_t client_ns;   /* the sum of client_waits, of which the unused are zero */
	struct pg_client_wait client_waits[PG_CLIENT_WAITS];
	uint16_t status; /* HTTP's, or 0 */
	bool is_keyed;	 /* it is paired by a key or a goroutine, and has no client */
	bool gave_up;
	bool inferred;		       /* its end comes from alternation, not from framing */
	char address[PG_ADDRESS_SIZE]; /* where it was served: ":8080" or a path; any bytes */
};

/* Times are CLOCK_MONOTONIC. */
struct window {
	struct thread thread; /* that opened it; pid 0 for a manual window */
	uint32_t cpu;	      /* where it opened, which is what PG_SCOPE_CPU admits */
	enum pg_scope scope;
	enum pg_end end;
	bool baseline; /* too fast to keep, and stored only to compare with */
	bool lost_samples;
	uint64_t start;
	uint64_t duration_ns;
	uint64_t after_ns; /* the age at which sampling began */
	/* They add up to duration_ns with PG_SCOPE_THREAD, and mean nothing otherwise. */
	struct pg_times times;
	uint64_t counts[PG_MAX_COUNTS]; /* each may be PG_COUNT_UNKNOWN */
	uint64_t goroutine;		/* the address of the one that served it, or 0 */
	uint64_t cgroup_id;
	const char *cgroup; /* its thread's, as /proc/PID/cgroup spells it, or NULL */
	const char *label;  /* any bytes, or NULL */
	const struct request_facts *request; /* or NULL */
};

struct resource {
	enum pg_resource_kind kind;
	bool timed_out;	  /* its own timer ended the wait */
	bool signalled;	  /* a signal did */
	uint64_t futex;	  /* its address in the thread's process */
	const char *name; /* any bytes, or NULL */
};

struct sample {
	struct thread thread;
	uint32_t cpu;
	uint32_t event; /* an index into the rule's events */
	uint64_t time;
	uint64_t weight; /* the period, in the event's unit */
	struct stack *stack;
	uint64_t data_address;	  /* with --data */
	const char *data_mapping; /* with --data: "[heap]", a path...; else NULL */
	struct resource resource; /* PG_ON_MEMORY if the thread was in reclaim */
};

/* Time off the CPU: blocked first, then runnable. Either part may be 0. */
struct wait {
	uint64_t start;
	uint64_t blocked_ns;
	uint64_t runnable_ns;
	/* Above 1, the times sum that many brief waits, and the rest describes the last of them. */
	uint32_t count;
	struct stack *stack; /* or NULL */
	struct resource resource;
	/* An empty comm means unknown. An interrupt has pid 0 and a comm such as "[timer]". */
	struct thread waker;
	struct stack *waker_stack; /* kernel frames only, or NULL */
	struct thread holder;	   /* who had the CPU meanwhile; pid 0 is "[idle]" */
	/*
	 * The part of runnable_ns in which the thread's cgroup, or one above it, was out of CPU
	 * quota. The holder answers only for the rest.
	 */
	uint64_t throttled_ns;
	const char *throttled_cgroup; /* that cgroup, as /proc/PID/cgroup spells it, or NULL */
	uint64_t quota_ns;	      /* its CPU time in each period; 0 if unknown */
	uint64_t quota_period_ns;
};
