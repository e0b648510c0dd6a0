/* The shapes of the frames that HotSpot, the JVM, generates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "arch/unwind.h"

/* One way to a frame's caller. An unknown FP keeps its value. */
struct frame_exit {
	struct term ip;
	struct term sp;
	struct term fp;
	struct term least_sp; /* if it is known, it takes the place of a lower SP */
};

#define MAX_FRAME_EXITS 10
/* Of a compiled method's stack pointer, at a call. */
#define HOTSPOT_STACK_ALIGNMENT 16

/* The likeliest first. */
struct frame_exits {
	size_t count;
	struct frame_exit all[MAX_FRAME_EXITS];
};

/* For a compiled method or a stub whose frame, of SIZE bytes, is complete. */
struct frame_exit hotspot_sized_exit(int64_t size);
/* For where such a method may have pushed a few words more. */
void hotspot_add_compiled_exits(struct frame_exits *exits, int64_t size);
/* For one that may have given up its frame at IP, to jump on: as when it passes an exception up. */
void hotspot_add_leaving_exits(struct frame_exits *exits, struct text *text,
			       const uint64_t registers[REGISTER_COUNT]);
/* For code that has pushed nothing since it was called. */
struct frame_exit hotspot_bare_exit(void);
/* For adapters and dispatch stubs, which have no frame but may move the return address. */
void hotspot_add_frameless_exits(struct frame_exits *exits);
/* For a stub that keeps a frame pointer, which it may be just setting up if IP is EXACT. */
void hotspot_add_stub_exits(struct frame_exits *exits, struct text *text, uint64_t ip, bool exact);

/* Where the interpreter's method entry from START to END has set the frame pointer, or END. */
uint64_t hotspot_frame_set_at(struct text *text, uint64_t start, uint64_t end);
/* For an IP in a method entry, before FRAME_SET_AT. */
void hotspot_add_entry_exits(struct frame_exits *exits, uint64_t ip, bool exact,
			     uint64_t frame_set_at);
/* False unless the interpreter, at IP, has given up its frame and has yet to return. */
bool hotspot_add_return_exits(struct frame_exits *exits, struct text *text, uint64_t ip);
/* For an interpreted frame whose frame pointer is set. */
struct frame_exit hotspot_interpreted_exit(const uint64_t registers[REGISTER_COUNT]);
