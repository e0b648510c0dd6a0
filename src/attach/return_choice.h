/*
 * Whether a function's returns are probed at its exits, or in its callers. Exits see every caller,
 * but are often single-stepped. Return sites are cheap, but a new caller's first calls go unseen,
 * and some sites fire for other functions too. It needs no kernel.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "actions.h"

struct return_choice {
	bool exits;
	bool return_sites;
	bool joins;

	bool needs_return_sites;
	bool keeps_exits;	  /* for good */
	unsigned int new_callers; /* since the last review, or since the exits went */
	double exit_cost;	  /* of a call, in traps */
	struct pg_call_counts reviewed;
	uint64_t reviewed_at;
};

/* Takes on what a plan needs. The first starts with a zeroed choice. */
void return_choice_plan(struct return_choice *choice, bool needs_exits, bool needs_return_sites);
/* CAN_BE_PROBED is false for a caller in JIT code, say. */
void return_choice_note_caller(struct return_choice *choice, bool can_be_probed);
void return_choice_review(struct return_choice *choice, struct pg_call_counts counts, uint64_t now);
/* See struct pg_call_settings. 0 when nothing could change the choice. */
uint32_t return_choice_review_mask(const struct return_choice *choice);
