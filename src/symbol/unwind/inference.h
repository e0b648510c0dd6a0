/* Unwind rules for code that has none, worked out from its instructions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"
#include "symbol/unwind/rule.h"

struct function_start {
	uint64_t start;
};

/* A zeroed one is empty. */
struct function_starts {
	VEC(struct function_start) all; /* in order */
};

/*
 * Lists the places that the code calls or takes the address of. It goes by bytes and not by
 * instructions, which is fast but lets a few false ones in.
 */
void text_find_starts(const struct text *text, struct function_starts *starts);

struct inference_query {
	struct text *text;
	uint64_t address; /* of the next instruction to run */
	bool in_call;	  /* it is a return address */
	/* The function around it, if a symbol tells. Otherwise END is 0, and STARTS are tried. */
	uint64_t start;
	uint64_t end;
	const struct function_starts *starts;
};

struct inference {
	struct unwind_rule *rule; /* the caller's to free; NULL if the instructions do not tell */
	uint64_t start;		  /* of the function, or 0 */
};

struct inference infer_frame(const struct inference_query *query);

/* The rule at ADDRESS if a return follows within a few instructions; else a zeroed one. */
struct frame_rule infer_epilogue(struct text *text, uint64_t address);
