/* JavaScript functions: their names, and the lines of places in them. */
#pragma once

#include "symbol/runtime/node/heap.h"

#define NO_POSITION (-1)

/* A SharedFunctionInfo. */
struct js_function {
	struct remote_object object;
	/* These three move, and are as of the last confirmation. */
	uint64_t script;
	uint64_t bytecode;
	uint64_t positions; /* V8 makes this table only when it first needs it */

	unsigned int first_line;
	const char *file; /* empty if the script has no name */
	char name[];
};

/* A place in a script, and in optimised code, which inlined call it is in; each may be -1. */
struct source_position {
	int32_t offset;
	int32_t inlining;
};

struct source_position source_position_of(uint64_t packed);
/* The position of the last entry in TABLE at or before the code's offset AT. */
struct source_position source_position_at(struct bytes table, int64_t at);
/* Takes an unsigned number, 7 bits to the byte, off STREAM. */
uint64_t next_varint(struct bytes *stream);

/* Each is as read after TIME, or NULL. CLOSURE is a JSFunction that may be the one, or 0. */
struct js_function *node_function(struct node *node, uint64_t shared, uint64_t time);
struct js_function *node_function_of_bytecode(struct node *node, uint64_t bytecode,
					      uint64_t closure, uint64_t time);

/* At NO_POSITION, the line is the function's first. The strings are the caller's. */
struct frame node_function_frame(struct node *node, const struct js_function *function,
				 int32_t position, uint64_t time);
/* INDEX is an offset in its bytecode, or -1. NULL if there is no room. */
const struct resolved_site *node_bytecode_site(struct node *node, struct js_function *function,
					       int32_t index, uint64_t time);
