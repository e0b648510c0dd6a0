/* From a raw stack to its sites, by call chains, unwind rules and frame pointers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "model/stack.h"
#include "symbol/resolver.h"
#include "symbol/unwound_stack.h"

/* Fills TRACE with RAW's kernel frames. */
void unwind_kernel(struct resolver *resolver, const struct raw_stack *raw,
		   struct unwound_stack *trace);
/* Adds RAW's user frames, and sets CUT. */
void unwind_user(struct resolver *resolver, const struct raw_stack *raw,
		 struct unwound_stack *trace);
/* Removes the innermost frames that belong to BPF and the tracepoint that ran it. */
void trace_drop_tracing(struct unwound_stack *trace);
