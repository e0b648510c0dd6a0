/* Where V8 keeps things: from its `v8dbg_` symbols, and for what they omit, by its version. */
#pragma once

#include "symbol/runtime/runtime.h"

#define MAX_BYTECODES 256
/* A bytecode's operands have their usual width, or after a prefix, twice or four times that. */
#define OPERAND_SCALES 3

/* Offsets count from an object's start, slots from the frame pointer, and indexes in elements. */
struct v8_layout {
	int32_t map_type, array_length, array_data;
	int32_t type_function, type_shared, type_script, type_scope, type_bytecode, type_code;
	int32_t type_instructions, type_weak_list, first_nonstring;
	int32_t string_length, string_chars, cons_first, cons_second, sliced_parent, sliced_offset;
	int32_t thin_actual, external_resource;
	int32_t slot_context, slot_function, slot_bytecode, slot_bytecode_offset;
	int32_t function_shared, shared_name, shared_script;
	int32_t script_source, script_name, script_line_ends, script_eval_position;
	int32_t scope_locals_index, scope_variables_index;
	int32_t bytecode_data, bytecode_positions;
	int32_t code_kind_baseline, code_kind_mask, code_flags, code_size, code_data,
		code_positions;
	int32_t instructions_start;
	int32_t deopt_literals_index, deopt_shared_index, deopt_inlining_index;
};

struct node_build {
	struct runtime_build common;
	unsigned int version; /* of V8: 113 for 11.3 */
	struct v8_layout layout;
	struct range builtins; /* as offsets in the file */
	size_t bytecode_count; /* 0 if their sizes are not known */
	uint8_t bytecode_sizes[OPERAND_SCALES * MAX_BYTECODES];
};

/* NULL if BINARY does not hold V8. */
struct node_build *node_build_read(struct binary *binary);
