/*
 * V8 keeps frame pointers, but many builtins, and the interpreter's handlers, run on the frame of
 * the function that they serve. So the address names compiled code, and the frame names the rest.
 */
#include "symbol/runtime/node/frames.h"

#include <limits.h>

#include "arch/unwind.h"
#include "symbol/runtime/node/code.h"
#include "symbol/runtime/node/function.h"
#include "symbol/runtime/node/isolate.h"

/* The most that a builtin without a frame is taken to have pushed. */
#define WORDS_SEARCHED 16

/* 0 if it has not been pushed yet. */
static uint64_t slot(const struct generated_frame *frame, int32_t offset)
{
	const uint64_t address = frame->registers[REGISTER_FP] + offset;
	uint64_t value;

	return frame->memory && address >= frame->registers[REGISTER_SP] &&
			       stack_memory_read(frame->memory, address, &value)
		       ? value
		       : 0;
}

static enum step leave_frame(const struct generated_frame *frame)
{
	uint64_t return_slot;

	return step_by_frame_pointer(frame->memory, frame->registers, &return_slot);
}

static enum step leave_by_rule(const struct generated_frame *frame, const struct unwind_rule *rule)
{
	uint64_t return_slot;

	return unwind_rule_apply(rule, frame->memory, frame->registers, &return_slot);
}

static void unwind_compiled(struct node *node, struct generated_frame *frame, struct js_code *code)
{
	const uint64_t pc = frame->registers[REGISTER_IP];
	const uint64_t bytecode = code_bytecode(code);

	frame->site = node_code_site(node, code, pc, frame->exact,
				     slot(frame, node->layout->slot_function), frame->time);
	if (!frame->memory)
		return;
	if (frame->exact && code_is_between_frames(code, pc)) {
		frame->breaks_chain = true;
		return;
	}
	/* Otherwise a builtin sets up a baseline function's frame for it. */
	if (!V8_BASELINE_SETS_UP_FRAME && bytecode &&
	    code_is_in_prologue(code, pc - !frame->exact) &&
	    slot(frame, node->layout->slot_bytecode) != bytecode) {
		struct unwind_rule *frameless = unwind_rule_new(arch_frameless_rule());

		frame->step = leave_by_rule(frame, frameless);
		unwind_rule_free(frameless);
	} else if (frame->site && frame->site->rule) {
		frame->step = leave_by_rule(frame, frame->site->rule);
	} else {
		frame->step = leave_frame(frame);
	}
}

/* The function whose bytecode the frame holds: one that is interpreted, or in baseline code. */
static const struct resolved_site *bytecode_site(struct node *node,
						 const struct generated_frame *frame)
{
	const struct v8_layout *layout = node->layout;
	const uint64_t bytecode = slot(frame, layout->slot_bytecode);
	const uint64_t offset = slot(frame, layout->slot_bytecode_offset);
	/* It counts from the tagged pointer. */
	const int64_t index = (int64_t)smi_value(offset) + HEAP_OBJECT_TAG - layout->bytecode_data;

	if (is_smi(bytecode) ||
	    (is_smi(offset) && ((uint32_t)offset || index < -1 || index > INT_MAX / 2)))
		return NULL;

	struct js_function *function = node_function_of_bytecode(
		node, bytecode, slot(frame, layout->slot_function), frame->time);

	if (!function || frame->time < function->object.sure_from)
		return NULL;
	return node_bytecode_site(node, function, is_smi(offset) ? (int32_t)index : -1,
				  frame->time);
}

/* The first return address below the frame's fixed slots, if it is to generated code; or 0. */
static uint64_t pushed_return(const struct node *node, const struct generated_frame *frame,
			      uint64_t *sp)
{
	const uint64_t end = frame->registers[REGISTER_FP] + node->layout->slot_function;
	enum module_kind kind = MODULE_UNKNOWN;
	uint64_t word = 0;

	for (int i = 0; kind == MODULE_UNKNOWN && i < WORDS_SEARCHED && *sp < end &&
			stack_memory_read(frame->memory, *sp, &word);
	     i++, *sp += WORD_BYTES)
		kind = frame->code_at(frame, word);
	return kind == MODULE_JIT ? word : 0;
}

/* Likewise from the link register, unless the builtin has just made a frame of it. */
static uint64_t linked_return(const struct generated_frame *frame)
{
	const uint64_t link = arch_unsigned_address(
		frame->registers[arch_frameless_rule().caller[REGISTER_IP].base]);

	return frame->exact && link != arch_unsigned_address(slot(frame, WORD_BYTES)) &&
			       frame->code_at(frame, link) == MODULE_JIT
		       ? link
		       : 0;
}

/* Steps to the compiled function that called the builtin, if that has no frame of its own. */
static bool return_to_compiled(struct node *node, const struct generated_frame *frame)
{
	uint64_t at = frame->registers[REGISTER_SP];
	const uint64_t word =
		CALL_PUSHED_BYTES ? pushed_return(node, frame, &at) : linked_return(frame);
	const struct js_code *code = word ? node_code(node, word - 1, frame->time) : NULL;

	if (!code || code_kind(code) != CODE_JAVASCRIPT)
		return false;
	frame->registers[REGISTER_IP] = word;
	frame->registers[REGISTER_SP] = at;
	return true;
}

/* Such as Array.prototype.map. Its closure is old, so it stays where it is. */
static bool is_frame_of_builtin(const struct node *node, const struct generated_frame *frame)
{
	const struct v8_layout *layout = node->layout;
	const uint64_t closure = slot(frame, layout->slot_function);
	const uint64_t shared =
		is_smi(closure) ? 0 : heap_field(node, closure, layout->function_shared);

	return heap_type(node, shared) == layout->type_shared && !shared_bytecode(node, shared);
}

static void unwind_builtin(struct node *node, struct generated_frame *frame)
{
	/* Other frames than a function's have a number in place of its context. */
	if (!is_smi(slot(frame, node->layout->slot_context))) {
		if (!frame->exact && is_smi(slot(frame, node->layout->slot_bytecode_offset)))
			frame->site = bytecode_site(node, frame);
		if (!frame->site && (frame->exact || frame->has_registers) &&
		    !is_frame_of_builtin(node, frame)) {
			if (return_to_compiled(node, frame)) {
				frame->step = STEP_CALLER;
				return;
			}
			/* Optimised code has no bytecode in its frame, and is there all the same.
			 */
			frame->served = bytecode_site(node, frame) ?: node->unnamed;
		}
	}
	frame->step = leave_frame(frame);
}

bool node_unwind(struct node *node, struct generated_frame *frame)
{
	const struct location *location = frame->native->location;
	const bool is_generated = location->module->kind == MODULE_JIT;

	if (!is_generated && (location->frames[0].role != FRAME_RUNTIME ||
			      !range_holds(node->build->builtins, location->address)))
		return false;
	/* The register is set in any function's frame. */
	if (!is_smi(slot(frame, node->layout->slot_context)))
		node_enter_isolate(node, frame->registers[V8_ROOTS_REGISTER], frame->time);

	struct js_code *code =
		is_generated ? node_code(node, frame->registers[REGISTER_IP] - !frame->exact,
					 frame->time)
			     : NULL;

	if (code && code_kind(code) != CODE_BUILTIN)
		unwind_compiled(node, frame, code);
	else if (frame->memory)
		unwind_builtin(node, frame);
	/* A Node that was asked for a map keeps it up to date. */
	if (frame->native->flags & SITE_IN_JIT_MAP)
		frame->site = NULL;
	return true;
}
