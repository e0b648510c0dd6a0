/* The part of following a frame's registers and slots that is the same on every machine. */
#pragma once

#include "arch/unwind.h"

static inline bool is_callee_saved(int number)
{
	return CALLEE_SAVED_REGISTERS >> number & 1;
}

static inline struct term sum(int base, int64_t offset)
{
	return (struct term){TERM_SUM, base, offset};
}

static inline struct term plus(struct term term, int64_t offset)
{
	return term.kind == TERM_SUM ? sum(term.base, term.offset + offset) : (struct term){0};
}

static inline bool is_same(struct term left, struct term right)
{
	return left.kind && left.kind == right.kind && left.base == right.base &&
	       left.offset == right.offset;
}

static inline bool counts_from_sp(struct term term)
{
	return term.kind == TERM_SUM && term.base == REGISTER_SP;
}

struct term frame_state_load(const struct frame_state *state, struct term address);
/* Unless it IS_PUSH, a new place is noted only if it saves a register for the caller. */
void frame_state_store(struct frame_state *state, struct term address, struct term value,
		       bool is_push);
/* As a call does. */
void frame_state_forget_scratch(struct frame_state *state);
/* STATE is at a return: adds the registers that it has restored on the way. */
void frame_state_add_restored(const struct frame_state *state, struct frame_rule *rule);
/* STATE began at an entry: adds the registers that it has saved, counted from the register BASE. */
void frame_state_add_saved(const struct frame_state *state, int base, struct frame_rule *rule);
