/*
 * Follows the frame pointers of a goroutine that is not running. BPF does it at each stack, and the
 * loader for a window that hangs. Each defines the function that is only declared here.
 */
#pragma once

#include <stdbool.h>

#include "constants.h"
#include "runtime/go.h"

struct go_walk {
	struct pg_go go;
	struct pg_saved_goroutine saved;
	__u64 fp; /* of the next frame, or 0 */
	__u64 stack_top;
};

/* OUT comes zeroed, and stays so if the memory cannot be read. */
static inline void go_read(const struct go_walk *walk, void *out, __u32 size, __u64 address);

static inline __u64 go_word(const struct go_walk *walk, __u64 address)
{
	__u64 word = 0;

	go_read(walk, &word, sizeof(word), address);
	return word;
}

static inline enum pg_goroutine_state go_state(const struct go_walk *walk, __u64 g)
{
	enum {
		RUNNABLE = 1,
		DEAD = 6,
		BEING_SCANNED = 0x1000
	};
	const __u32 status = go_word(walk, g + walk->go.status) & ~BEING_SCANNED;

	if (status == DEAD || go_word(walk, g + GO_THREAD))
		return PG_GOROUTINE_ON_THREAD;
	return status == RUNNABLE ? PG_GOROUTINE_READY : PG_GOROUTINE_PARKED;
}

/* SP is the stack pointer that G has saved, or 0 for no stack. */
static inline void go_begin(struct go_walk *walk, __u64 g, __u64 sp)
{
	const __u64 fp = sp ? go_word(walk, g + walk->go.saved_fp) : 0;

	walk->saved.ip = sp ? go_word(walk, g + GO_SAVED_IP) : 0;
	walk->saved.top = sp ? go_word(walk, GO_SAVED_RETURN(sp, g + walk->go.saved_fp)) : 0;
	walk->saved.subject = 0;
	walk->saved.count = 0;
	walk->stack_top = fp ? go_word(walk, g + GO_STACK_TOP) : 0;
	walk->fp = fp;
}

/* Counts and returns the next return address, or else 0. */
static inline __u64 go_next_caller(struct go_walk *walk)
{
	__u64 frame[2] = {};

	if (!walk->fp || walk->fp >= walk->stack_top || walk->saved.count >= GO_MAX_CALLERS)
		return 0;
	go_read(walk, frame, sizeof(frame), walk->fp);
	if (GO_FIRST_TO_MOVE_FRAME_POINTERS && walk->go.has_stale_frame_pointers && frame[0] &&
	    (frame[0] <= walk->fp || frame[0] >= walk->stack_top))
		frame[0] = walk->fp + (frame[0] - walk->fp - 1) % GO_STACK_ALIGNMENT + 1;
	/* The function that called gopark() has put its first argument on the stack. */
	if (walk->saved.count == 1)
		walk->saved.subject = go_word(walk, GO_FIRST_ARGUMENT(walk->fp, frame[0]));
	walk->fp = frame[0] > walk->fp ? frame[0] : 0;
	walk->saved.count += frame[1] != 0;
	return frame[1];
}

/* Another CPU may have run G since the walk began at SP. */
static inline bool go_has_stayed(const struct go_walk *walk, __u64 g, __u64 sp)
{
	return go_state(walk, g) == walk->saved.state && go_word(walk, g + GO_SAVED_SP) == sp;
}
