/* All that the loader shares with the BPF programs. Only pins.h is public. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

#define PG_COMM_SIZE 16
#define PG_LABEL_SIZE 256 /* bytes of text; a terminator follows */
#define PG_MAX_EVENTS 8
#define PG_MAX_COUNTS 4
#define PG_MAX_TRIGGERS 128
#define PG_MAX_TERMS 32 /* comparisons in one condition */
#define PG_TEXT_SIZE 64 /* quoted text in a condition, with its terminator */
#define PG_MAX_LOADS 6	/* in one value: four that were typed, and two to reach a variable */
#define PG_MAX_VARIABLES 8
#define PG_MAX_CGROUPS 32768 /* that a pattern covers */
#define PG_MAX_RETURNS 64
#define PG_MAX_STACK_BYTES 65528 /* a perf record's size has 16 bits */
#define PG_NEVER (~0ULL)
/* A --count value that could not be read exactly, because the clock ended the window. */
#define PG_COUNT_UNKNOWN (~0ULL)

/* A thread of a Go program that is in the scheduler. */
#define PG_NO_GOROUTINE 1
#define PG_GOROUTINE_BIT (1U << 31)

/* A goroutine's id, which no thread has. A later goroutine at the same ADDRESS has it too. */
static inline __u32 pg_goroutine_id(__u32 pid, __u64 address)
{
	return (address + ((__u64)pid << 44)) * 0x9e3779b97f4a7c15ULL >> 32 | PG_GOROUTINE_BIT;
}

static inline _Bool pg_is_goroutine(__u32 id)
{
	return id & PG_GOROUTINE_BIT;
}

enum pg_scope {
	PG_SCOPE_THREAD,
	PG_SCOPE_PROCESS,
	PG_SCOPE_CPU,
	PG_SCOPE_ALL,
};

enum pg_end {
	PG_END_CLOSE,
	PG_END_TIMEOUT,
	PG_END_EXIT,
	PG_END_STOP,
	PG_END_ABANDONED,
};

/* What a thread waited on, by the kernel's own state. In brackets: its name. */
enum pg_resource_kind {
	PG_ON_UNKNOWN,
	PG_ON_FUTEX,
	PG_ON_FILE_LOCK, /* [the file] */
	PG_ON_LATCH,	 /* a signal, signalfd, eventfd or semaphore */
	PG_ON_PEER,	 /* a socket that it connected [the peer's address or path] */
	PG_ON_CLIENT,	 /* a socket that it accepted [the listening address] */
	PG_ON_LISTENER,	 /* a new connection [the listening address] */
	PG_ON_DISK,	 /* [the file, or else the device] */
	PG_ON_MEMORY,	 /* [the cgroup, if its limit was the cause] */
	PG_ON_TIMER,	 /* a sleep or a timerfd */
	PG_ON_POLL,	 /* poll, select or epoll, which no file ended */
	PG_ON_PIPE,	 /* or a socket pair */
	PG_ON_CHILD,
	PG_ON_STOP,   /* a signal's, a tracer's or the freezer's */
	PG_ON_KERNEL, /* any other sleep that signals do not end, as on a lock [the file, if any] */
};

enum pg_mark_kind {
	PG_MARK_REQUEST_READ,
	PG_MARK_REQUEST_SENT,
	PG_MARK_PEER_SENT,
	PG_MARK_PEER_READ,
	PG_MARK_READIED, /* a goroutine's, which the loader makes of a struct pg_readying */
};

#define PG_ADDRESS_SIZE 112 /* a listening address as text, with its terminator */
#define PG_CLIENT_WAITS 4

/* Time in which a request waited for its client. Several waits may share one, with gaps. */
struct pg_client_wait {
	__u64 from;
	__u64 until;
	__u64 ns; /* until - from, less the gaps */
};

/* Of version 2. Its address may come to be another's, but its id never does. */
struct pg_cgroup {
	__u64 address;
	__u64 id; /* 0 if unknown */
};

struct pg_times {
	__u64 running;
	__u64 runnable;
	__u64 blocked;
	__u64 unsampled;
};

/* The histogram: each power of two is split into PG_SUB_BUCKETS, up to 39 hours. */
#define PG_SUB_BUCKET_BITS 5
#define PG_SUB_BUCKETS (1U << PG_SUB_BUCKET_BITS)
#define PG_BUCKETS (43 * PG_SUB_BUCKETS)

static inline __u32 pg_bucket_of(__u64 ns)
{
	__u64 rest = ns >> PG_SUB_BUCKET_BITS;
	__u64 shift = 0;

	if (!rest)
		return ns;
	/* A logarithm without branches, which would multiply the verifier's work. */
	for (int step = 5; step >= 0; step--) {
		__u64 by = (-(rest >> (1U << step)) >> 63) << step;

		rest >>= by;
		shift += by;
	}

	__u64 bucket = shift * PG_SUB_BUCKETS + (ns >> shift);

	return bucket < PG_BUCKETS ? bucket : PG_BUCKETS - 1;
}

/* Values at a probe. "The context" is a tracepoint's record, or the registers (pt_regs). */
enum pg_source {
	PG_SOURCE_NONE,
	PG_SOURCE_CONSTANT,	 /* value */
	PG_SOURCE_CONTEXT,	 /* size bytes at offset base of the context */
	PG_SOURCE_USER_MEMORY,	 /* size bytes at register base + register index * scale + value */
	PG_SOURCE_KERNEL_MEMORY, /* likewise */
	PG_SOURCE_CALL_REGISTER, /* size bytes at offset base of a system call's registers */
	PG_SOURCE_VARIABLE,	 /* the address of the variable whose number is value */
	/* The rest are text. */
	PG_SOURCE_COMM,
	PG_SOURCE_CONTEXT_TEXT, /* a char array of value bytes at offset base */
	PG_SOURCE_DATA_LOC,	/* a __data_loc field at offset base */
	PG_SOURCE_REL_LOC,	/* a __rel_loc field at offset base */
};

/* Whose memory an address is in. */
enum pg_pointer {
	PG_POINTER_NONE,
	PG_POINTER_USER,
	PG_POINTER_KERNEL, /* or the user's, if it is in the lower half */
};

struct pg_operand {
	enum pg_source source;
	enum pg_pointer pointer; /* if set, the value is the text at the number */
	__s64 value;
	__u16 base;  /* registers are offsets in the context; the IP is the probe's address */
	__u16 index; /* unused when scale is 0 */
	__u8 scale;
	__u8 size; /* 1, 2, 4 or 8 */
	__u8 is_signed;
	/* Each load adds its offset to the number so far, and reads there. The size is the last's.
	 */
	__u8 load_count;
	enum pg_pointer loads_from;
	__s64 offsets[PG_MAX_LOADS];
	__s64 addend;
};

enum pg_compare {
	PG_EQUAL, /* text allows only these two, and PG_MATCHES */
	PG_NOT_EQUAL,
	PG_LESS,
	PG_LESS_EQUAL,
	PG_GREATER,
	PG_GREATER_EQUAL,
	PG_ANY_BIT, /* operand & number */
	PG_MATCHES, /* the pattern whose key is the number */
};

#define PG_ACCEPT 0xfe
#define PG_REJECT 0xff

/* One comparison of a condition, signed if its operand is. Evaluation starts at term 0. */
struct pg_term {
	struct pg_operand operand;
	__s64 number;
	enum pg_compare compare;
	__u8 if_true; /* a later term of the same condition, PG_ACCEPT or PG_REJECT */
	__u8 if_false;
	char text[PG_TEXT_SIZE];
};

/* A return address that a return probe replaced with its trampoline. */
struct pg_return {
	__u64 slot; /* where on the user stack */
	__u64 address;
};

struct pg_uprobe_state {
	__u64 trampoline; /* also the start of the "[uprobes]" page; 0 if there is none */
	__u64 stepping;	  /* the true address of an instruction run in that page, or 0 */
	__u64 return_count;
};
