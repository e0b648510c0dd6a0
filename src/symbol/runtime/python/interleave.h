/* Puts Python's frames among the native ones, each just inside the evaluator that runs it. */
#pragma once

#include "symbol/runtime/python/codes.h"

/* The frames that one call of the evaluator runs. */
struct python_group {
	size_t end;	  /* in the sites; it starts where the one before ends */
	uint64_t address; /* in the evaluator's C frame, or 0 if the walk did not get that far */
};

struct python_stack {
	enum {
		PYTHON_BROKEN,
		PYTHON_WHOLE,
		PYTHON_TOO_DEEP
	} ending;
	size_t site_count;
	size_t group_count;
	/* Both innermost first. */
	const struct resolved_site *sites[MAX_STACK_DEPTH];
	struct python_group groups[MAX_STACK_DEPTH];
};

/* CODES gives the sites that stand for missing frames. */
void python_interleave(const struct python_stack *stack, const struct python_codes *codes,
		       struct unwound_stack *trace);
