/* The machine code that V8 compiles: baseline, optimised with inlined calls, or not JavaScript. */
#pragma once

#include "symbol/runtime/node/heap.h"

struct js_code;

enum code_kind {
	CODE_JAVASCRIPT,
	CODE_REGEXP,
	CODE_BUILTIN,
};

/* The code around ADDRESS, as read after TIME; or NULL. */
struct js_code *node_code(struct node *node, uint64_t address, uint64_t time);
enum code_kind code_kind(const struct js_code *code);
/* Of baseline code; else 0. */
uint64_t code_bytecode(const struct js_code *code);
/* Whether PC, in baseline code, is before the first bytecode. */
bool code_is_in_prologue(const struct js_code *code, uint64_t pc);
/* Whether, at PC, the frame pointer is the caller's and the return address is being moved. */
bool code_is_between_frames(const struct js_code *code, uint64_t pc);

/*
 * PC is EXACT, or a return address. CLOSURE is as for node_function_of_bytecode(). NULL if the
 * function cannot be verified. The site has an unwind rule only where there is no frame.
 */
const struct resolved_site *node_code_site(struct node *node, struct js_code *code, uint64_t pc,
					   bool exact, uint64_t closure, uint64_t time);
