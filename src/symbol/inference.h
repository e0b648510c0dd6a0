/* Unwind rules for code that has none, worked out from its instructions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "symbol/text.h"
#include "symbol/unwind_rule.h"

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
