/* Makes equal stacks one object, and lets go of those that are no longer seen. */
#pragma once

#include "base/map.h"
#include "model/stack.h"
#include "symbol/unwind/unwind.h"

/* A zeroed one is empty. */
struct stack_table {
	struct map recent; /* by hash */
	struct map older;  /* not seen since the last turn */
	uint64_t turned_at;
};

/* Returns a new reference. */
struct stack *stack_table_intern(struct stack_table *table, const struct unwound_stack *trace);
/* A stack that is held elsewhere always stays. */
void stack_table_trim(struct stack_table *table, uint64_t now);
void stack_table_free(struct stack_table *table);
