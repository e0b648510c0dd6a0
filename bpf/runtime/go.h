/* Where Go keeps its goroutines, and what BPF copies of them. */
#pragma once

#include "abi.h"

/* Offsets in a goroutine's `g` that are the same in every known version. */
#define GO_STACK_TOP 8
#define GO_THREAD 48
#define GO_SAVED_SP 56
#define GO_SAVED_IP 64
/* And in a thread's `m`: the `g` of its own stack. */
#define GO_THREADS_OWN 0

#define GO_MAX_CALLERS 256
/*
 * Some versions move a stack and leave its frame pointers behind. Every stack ends at a multiple of
 * this, so a stale pointer still tells the size of a frame that is no larger.
 */
#define GO_STACK_ALIGNMENT 2048

/* The offsets that are not. */
struct pg_go {
	__u16 saved_fp;
	__u16 status;
	__u16 current;	 /* in a thread's `m`: the goroutine that it runs */
	__u16 processor; /* there too: the `p` that it holds */
	__u16 next;	 /* in a `p`: the goroutine that was readied last, and is to run next */
	__u16 has_stale_frame_pointers; /* see GO_STACK_ALIGNMENT */
};

enum pg_goroutine_state {
	PG_GOROUTINE_ON_THREAD, /* or gone */
	PG_GOROUTINE_PARKED,
	PG_GOROUTINE_READY,
};

/*
 * A goroutine whose thread is on another stack, or that has no thread. A copy is one of these for
 * the sampled thread's goroutine, and then one for each watched goroutine that has moved.
 */
struct pg_saved_goroutine {
	__u32 goroutine;
	enum pg_goroutine_state state;
	__u64 previous_look;
	__u64 ip; /* 0 if it has no saved stack */
	__u64 top;
	__u64 subject; /* what it waits for, if that is a lock or a channel; else anything */
	__u64 count;   /* of the return addresses that follow */
};

/* The one AT so many bytes into the SIZE of COPY, or NULL if there is no whole one. */
static inline const struct pg_saved_goroutine *pg_saved_goroutine_at(const __u8 *copy, __u64 size,
								     __u64 at)
{
	const struct pg_saved_goroutine *saved;

	if (at + sizeof(*saved) > size)
		return 0;
	saved = (const struct pg_saved_goroutine *)(copy + at);
	return saved->count <= (size - at - sizeof(*saved)) / sizeof(__u64) ? saved : 0;
}
