/* Why a thread spent its time as it did, and what a kernel stack says about that. */
#pragma once

#include <stddef.h>

#include "model/stack.h"

enum thread_state {
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_BLOCKED,
	STATE_UNSAMPLED,
	STATE_COUNT,
};

/* "running", "runnable", "blocked" or "unsampled". */
const char *state_name(enum thread_state state);

/* X(ID, name) */
#define REASONS(X)                                                                                 \
	X(OTHER, other)                                                                            \
	X(CPU, cpu)                                                                                \
	X(PREEMPTED, preempted)                                                                    \
	X(THROTTLED, throttled)                                                                    \
	X(LOCK, lock)                                                                              \
	X(PEER, peer)                                                                              \
	X(CLIENT, client)                                                                          \
	X(QUEUE, queue)                                                                            \
	X(DISK, disk)                                                                              \
	X(MEMORY, memory)                                                                          \
	X(SLEEP, sleep)                                                                            \
	X(PIPE, pipe)                                                                              \
	X(CHILD, child)                                                                            \
	X(GC, gc)                                                                                  \
	X(GIL, gil)                                                                                \
	X(STOPPED, stopped)                                                                        \
	X(PROBE, probe)                                                                            \
	X(UNSAMPLED, unsampled)

enum reason {
#define X(id, name) REASON_##id,
	REASONS(X)
#undef X
	REASON_COUNT
};

const char *reason_name(enum reason reason);
/* -1 for NULL or an unknown word. */
int reason_named(const char *name);

/* The names of a stack's kernel functions, innermost first. */
struct kernel_frames {
	const char *const *names;
	size_t count;
};

/* REASON_CPU, or REASON_MEMORY for a sample in reclaim or compaction. */
enum reason reason_of_running(struct kernel_frames sample);
/*
 * Why a thread was blocked, from its own frames and its waker's; either may be empty. WAKER_COMM is
 * as in struct wait, or NULL. Frames cannot tell a peer from a client, so both are REASON_OTHER.
 */
enum reason reason_of_blocking(struct kernel_frames waiter, struct kernel_frames waker,
			       const char *waker_comm);

#define MAX_KERNEL_FRAMES 128

/* Those of STACK, which may be NULL. NAMES is where they are put. */
struct kernel_frames kernel_frames_of(const struct stack *stack,
				      const char *names[static MAX_KERNEL_FRAMES]);
