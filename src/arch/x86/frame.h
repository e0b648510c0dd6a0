/* What instructions do to a stack frame, in terms of the registers before the first of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "arch/x86/disassembler.h"
#include "symbol/text.h"
#include "symbol/unwind_rule.h"

#define MAX_FRAME_STORES 16

struct frame_store {
	struct term address;
	struct term value;
};

struct frame_state {
	uint64_t address; /* of the next instruction */
	struct term registers[REGISTER_IP];
	struct frame_store stores[MAX_FRAME_STORES];
	uint8_t store_count;
	/* A bit for each value of SP, in words and modulo the ABI's alignment, that a call had. */
	uint8_t call_alignments;
};

/* Where an instruction leads. */
enum flow {
	FLOW_ON,       /* to ADDRESS */
	FLOW_BRANCH,   /* to ADDRESS or to the target */
	FLOW_PERHAPS,  /* to ADDRESS, if a callee returns or a switch has a case there */
	FLOW_RETURN,   /* to the caller: a return, or a jump to another file */
	FLOW_ANYWHERE, /* a jump through a pointer, most often a tail call */
	FLOW_HALT,
	FLOW_NOWHERE,
};

void frame_state_init(struct frame_state *state, uint64_t address);
/* STATE is at a return address: the call before it has been made. */
void frame_state_note_call(struct frame_state *state);
enum flow frame_state_step(struct frame_state *state, struct disassembler *disassembler,
			   struct text *text, uint64_t *target);

/* These give NULL if STATE does not tell. For where it began, now that it is at a return: */
struct unwind_rule *frame_state_rule_at_start(const struct frame_state *state);
/* For where it is, if it began at a function's first instruction: */
struct unwind_rule *frame_state_rule_here(const struct frame_state *state);

/* Whether STATE, begun at a function's start, seems to have run on into the next function. */
bool frame_state_left_function(const struct frame_state *state, struct text *text);

/* Each takes a return address. */
bool x86_follows_call(struct text *text, uint64_t address);
/* Whether the frame pointer was zeroed just before the call: the ABI's mark of a first frame. */
bool x86_follows_first_call(struct text *text, uint64_t address);
/* The rule for the code that signal handlers return to, if ADDRESS is in that; else NULL. */
struct unwind_rule *x86_signal_return_rule(struct text *text, uint64_t address);
