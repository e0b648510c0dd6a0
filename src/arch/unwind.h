/* What instructions do to a stack frame, and so how to unwind code that has no table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "arch/machine.h"
#include "arch/text.h"

#define MAX_FRAME_STORES 16

/* A value in terms of a frame's registers. A zeroed one is unknown. */
struct term {
	enum {
		TERM_UNKNOWN,
		TERM_SUM,    /* the register BASE plus OFFSET */
		TERM_LOADED, /* the word at that sum */
	} kind;
	int base;
	int64_t offset;
};

/* How to get from a frame to its caller. A zeroed one does not tell. */
struct frame_rule {
	struct term top;		    /* a sum: SP after the return */
	struct term caller[REGISTER_COUNT]; /* one that is unknown keeps its value */
	bool is_signal_frame;
};

struct frame_store {
	struct term address;
	struct term value;
};

/* In terms of the registers before the first instruction that was stepped through. */
struct frame_state {
	uint64_t address; /* of the next instruction */
	struct term registers[GENERAL_REGISTERS];
	struct frame_store stores[MAX_FRAME_STORES];
	uint8_t store_count;
	/* A bit for each value of SP, in words and modulo the ABI's alignment, that a call had. */
	uint8_t call_alignments;
};

/* Where an instruction leads. */
enum path_step {
	PATH_ON,       /* to ADDRESS */
	PATH_BRANCH,   /* to ADDRESS or to the target */
	PATH_PERHAPS,  /* to ADDRESS, if a callee returns or a switch has a case there */
	PATH_RETURN,   /* to the caller: a return, or a jump to another file */
	PATH_ANYWHERE, /* a jump through a pointer, most often a tail call */
	PATH_HALT,
	PATH_NOWHERE,
};

void frame_state_init(struct frame_state *state, uint64_t address);
/* STATE is at a return address: the call before it has been made. */
void frame_state_note_call(struct frame_state *state);
enum path_step frame_state_step(struct frame_state *state, struct text *text, uint64_t *target);

/* The rule for where STATE began, now that it is at a return: */
struct frame_rule frame_state_rule_at_start(const struct frame_state *state);
/* For where it is, if it began at a function's first instruction: */
struct frame_rule frame_state_rule_here(const struct frame_state *state);

/* Whether STATE, begun at a function's start, seems to have run on into the next function. */
bool frame_state_left_function(const struct frame_state *state, struct text *text);

/* Each takes a return address. This one gives it without the signature that it may carry. */
uint64_t arch_unsigned_address(uint64_t address);
bool arch_follows_call(struct text *text, uint64_t address);
/* Whether the frame pointer was zeroed just before the call: the ABI's mark of a first frame. */
bool arch_follows_first_call(struct text *text, uint64_t address);
/* The rule for the code that signal handlers return to, if ADDRESS is in that. */
struct frame_rule arch_signal_return_rule(struct text *text, uint64_t address);
/* For ADDRESS in V8's code at START, if the frame pointer is not at its record; else zeroed. */
struct frame_rule arch_v8_frame_rule(struct text *text, uint64_t start, uint64_t address);
/* Whether V8's code, at ADDRESS, has left its frame and is dropping surplus arguments. */
bool arch_is_dropping_arguments(struct text *text, uint64_t address);
/* For code that has pushed nothing since it was called. */
struct frame_rule arch_frameless_rule(void);
/*
 * For Go code whose stack pointer is SIZE bytes below where it was at the entry, and whose prologue
 * moved it by FIRST_SIZE. A function that IS_INJECTED seems to be called from wherever a signal
 * found the goroutine.
 */
struct frame_rule arch_go_frame_rule(int32_t size, int32_t first_size, bool is_injected);
/*
 * At OFFSET in the kernel's return trampoline: how far above SP the true return address is, or -1
 * if the kernel has not put it there yet.
 */
int arch_trampoline_return_offset(uint64_t offset);
