#include "symbol/runtime/node/code.h"

#include "elf/debug_info.h"
#include "symbol/runtime/node/function.h"
#include "symbol/runtime/node/isolate.h"
#include "symbol/unwind/inference.h"

#define MAX_CODE_BYTES (1U << 20)
#define CODE_ALIGNMENT 32
#define MAX_INLINED_CALLS 1024
/* An InstructionStream's pointer to its Code, and a wrapper's to its SharedFunctionInfo. */
#define FIRST_FIELD 8
#define INLINING_BYTES 16
#define KIND_REGEXP 3
/* Bytecodes below this are prefixes: the even ones double the operands, and the odd quadruple. */
#define PREFIX_BYTECODES 4

struct inlined_call {
	struct source_position position; /* of the call */
	uint64_t shared;		 /* of the function called */
};

struct js_code {
	struct remote_object object;
	enum code_kind kind;
	uint64_t start;
	uint64_t shared;   /* of optimised code */
	uint64_t bytecode; /* of baseline code */
	struct bytes instructions;
	/* Source positions; or in baseline code, the size of the prologue and of each bytecode's.
	 */
	struct bytes table;
	size_t call_count;
	struct inlined_call calls[];
};

static bool is_instructions_map(struct node *node, uint64_t object, uint64_t map)
{
	if (!node->instructions_map && !is_smi(map) &&
	    heap_type(node, object) == node->layout->type_instructions &&
	    heap_type(node, map) == heap_type(node, heap_field(node, map, 0)))
		node->instructions_map = map;
	return map && map == node->instructions_map;
}

/* The object whose instructions are the nearest at or before ADDRESS, or 0. */
static uint64_t find_instructions(struct node *node, uint64_t address)
{
	const int32_t header = node->layout->instructions_start;
	uint8_t page[PAGE_BYTES];
	uint64_t page_start = UINT64_MAX;

	for (uint64_t at = address / CODE_ALIGNMENT * CODE_ALIGNMENT - header;
	     address - at < MAX_CODE_BYTES; at -= CODE_ALIGNMENT) {
		if (at < page_start) {
			page_start = at / PAGE_BYTES * PAGE_BYTES;
			if (!runtime_read(&node->common, page_start, page, sizeof(page)))
				break;
		}
		if (is_instructions_map(
			    node, at + HEAP_OBJECT_TAG,
			    bytes_word(((struct bytes){page, sizeof(page)}), at - page_start)))
			return at + HEAP_OBJECT_TAG;
	}
	return 0;
}

static void read_calls(const struct node *node, struct js_code *code, uint64_t data,
		       struct bytes inlinings)
{
	const struct v8_layout *layout = node->layout;
	const uint64_t literals = heap_element(node, data, layout->deopt_literals_index);

	code->shared = heap_element(node, data, layout->deopt_shared_index);
	if (code->shared && heap_type(node, code->shared) != layout->type_shared)
		code->shared = heap_field(node, code->shared, FIRST_FIELD);
	for (size_t i = 0; i < code->call_count; i++) {
		const int32_t literal =
			(int32_t)bytes_u32(inlinings, i * INLINING_BYTES + WORD_BYTES);

		code->calls[i] = (struct inlined_call){
			source_position_of(bytes_word(inlinings, i * INLINING_BYTES)),
			literal < 0 ? code->shared : heap_element(node, literals, literal),
		};
	}
}

static struct js_code *read_code(const struct node *node, uint64_t instructions)
{
	const struct runtime *runtime = &node->common;
	const struct v8_layout *layout = node->layout;
	/* Up to V8 10, the two were one object. */
	const uint64_t object = layout->type_instructions == layout->type_code
					? instructions
					: heap_field(node, instructions, FIRST_FIELD);
	const uint64_t fields = object - HEAP_OBJECT_TAG;
	const uint32_t size = remote_u32(runtime, fields + layout->code_size);
	const int kind =
		(int)(remote_u32(runtime, fields + layout->code_flags) & layout->code_kind_mask);

	if (heap_type(node, object) != layout->type_code || size > MAX_CODE_BYTES)
		return NULL;

	const bool is_optimised = kind > layout->code_kind_baseline;
	const uint64_t data = heap_field(node, object, layout->code_data);
	auto_with(cleanup_bytes) struct bytes table =
		heap_bytes(node, heap_field(node, object, layout->code_positions));
	auto_with(cleanup_bytes) struct bytes inlinings = heap_bytes(
		node, is_optimised ? heap_element(node, data, layout->deopt_inlining_index) : 0);
	const size_t call_count = MIN(inlinings.size / INLINING_BYTES, MAX_INLINED_CALLS);
	const size_t calls_size = call_count * sizeof(struct inlined_call);
	const size_t bytes = sizeof(struct js_code) + calls_size + table.size + size;
	auto_free struct js_code *code = xcalloc(1, bytes);
	uint8_t *space = (uint8_t *)code->calls + calls_size;

	code->start = instructions - HEAP_OBJECT_TAG + layout->instructions_start;
	code->kind = kind >= layout->code_kind_baseline ? CODE_JAVASCRIPT
		     : kind == KIND_REGEXP		? CODE_REGEXP
							: CODE_BUILTIN;
	code->call_count = call_count;
	code->table = (struct bytes){space, table.size};
	code->instructions = (struct bytes){space + table.size, size};
	if (table.size)
		memcpy(space, table.data, table.size);
	if (!runtime_read(runtime, code->start, space + table.size, size))
		return NULL;
	if (is_optimised)
		read_calls(node, code, data, inlinings);
	else if (kind == layout->code_kind_baseline)
		code->bytecode = data;
	code->object = (struct remote_object){
		.address = code->start,
		.extent = size,
		.identity = hash_bytes(hash_mix(code->shared | code->bytecode, size), code->calls,
				       calls_size + table.size),
		.bytes = bytes,
		.kind = NODE_CODE,
	};
	return take(code);
}

static struct remote_object *look_up(struct node *node, uint64_t address, uint64_t time)
{
	const uint64_t instructions = find_instructions(node, address);

	if (!instructions)
		return node_has_gone(node)
			       ? objects_last_known(&node->objects, NODE_CODE, address, time)
			       : NULL;

	const uint64_t start = instructions - HEAP_OBJECT_TAG + node->layout->instructions_start;
	struct remote_object *known = objects_current(&node->objects, NODE_CODE, start, time);
	auto_free struct js_code *fresh = known ? NULL : read_code(node, instructions);

	if (!fresh)
		return known;
	/* V8 10 empties the tables of code that it has deoptimised. */
	known = map_get(&node->objects.by_address, start);
	if (fresh->kind == CODE_JAVASCRIPT && !fresh->shared && !fresh->bytecode && known &&
	    known->extent == fresh->object.extent)
		fresh->object.identity = known->identity;
	return objects_confirm(&node->objects, NODE_CODE, start, fresh->object.identity)
		       ?: node_add_object(node, &take(fresh)->object, INT32_MAX);
}

struct js_code *node_code(struct node *node, uint64_t address, uint64_t time)
{
	struct remote_object *object = objects_current_code(&node->objects, address, time);

	if (!object && (object = look_up(node, address, time)))
		objects_note_code(&node->objects, address, object);
	return object && address - object->address < object->extent ? (struct js_code *)object
								    : NULL;
}

enum code_kind code_kind(const struct js_code *code)
{
	return code->kind;
}

uint64_t code_bytecode(const struct js_code *code)
{
	return code->bytecode;
}

bool code_is_in_prologue(const struct js_code *code, uint64_t pc)
{
	struct bytes table = code->table;

	return pc - code->start < next_varint(&table);
}

/* With its prefix, if it has one. 0 if it is not known. */
static size_t bytecode_size(const struct node_build *build, struct bytes bytecodes)
{
	const uint8_t first = bytes_next(&bytecodes);
	const size_t scale = first < PREFIX_BYTECODES ? 1 + first % 2 : 0;
	const uint8_t bytecode = scale ? bytes_next(&bytecodes) : first;

	if (bytecode >= build->bytecode_count)
		return 0;
	return !!scale + build->bytecode_sizes[scale * build->bytecode_count + bytecode];
}

/* The offset of the bytecode whose instructions hold ADDRESS, or -1. */
static int32_t bytecode_index(const struct node *node, const struct js_code *code, uint64_t address)
{
	const struct v8_layout *layout = node->layout;
	const uint32_t length = smi_value(heap_field(node, code->bytecode, layout->array_length));
	auto_free uint8_t *copy =
		remote_copy(&node->common, code->bytecode - HEAP_OBJECT_TAG + layout->bytecode_data,
			    length, MAX_CODE_BYTES);
	struct bytes table = code->table;
	size_t index = 0;
	int32_t found = -1;

	for (uint64_t end = code->start + next_varint(&table); end <= address;
	     end += next_varint(&table)) {
		const size_t size =
			copy && index < length
				? bytecode_size(node->build,
						(struct bytes){copy + index, length - index})
				: 0;

		if (!size)
			return -1;
		found = (int32_t)index;
		index += size;
	}
	return found;
}

static size_t baseline_frames(struct node *node, const struct js_code *code, uint64_t address,
			      uint64_t closure, uint64_t time, struct frame *frames)
{
	const struct js_function *function =
		node_function_of_bytecode(node, code->bytecode, closure, time);

	if (!function)
		return 0;

	auto_with(cleanup_bytes) struct bytes table = heap_bytes(node, function->positions);
	const int32_t index = table.size ? bytecode_index(node, code, address) : -1;

	frames[0] =
		node_function_frame(node, function, source_position_at(table, index).offset, time);
	return 1;
}

static size_t optimised_frames(struct node *node, const struct js_code *code, uint64_t address,
			       uint64_t time, struct frame frames[MAX_INLINED_FRAMES])
{
	const struct js_function *functions[MAX_INLINED_FRAMES];
	int32_t offsets[MAX_INLINED_FRAMES];
	struct source_position position =
		source_position_at(code->table, (int64_t)(address - code->start));
	size_t count = 0;

	for (bool is_inlined = true; is_inlined; count++) {
		is_inlined = position.inlining >= 0;
		if (count == MAX_INLINED_FRAMES || position.inlining >= (int64_t)code->call_count)
			return 0;
		offsets[count] = position.offset;
		functions[count] = node_function(
			node, is_inlined ? code->calls[position.inlining].shared : code->shared,
			time);
		if (!functions[count])
			return 0;
		if (is_inlined)
			position = code->calls[position.inlining].position;
	}
	for (size_t i = 0; i < count; i++)
		frames[i] = node_function_frame(node, functions[i], offsets[i], time);
	return count;
}

static struct text text_of(const struct js_code *code)
{
	return (struct text){-1, code->instructions.data,
			     .segment = {0, code->instructions.size, code->start}};
}

bool code_is_between_frames(const struct js_code *code, uint64_t pc)
{
	struct text text = text_of(code);

	return arch_is_dropping_arguments(&text, pc);
}

static struct unwind_rule *rule_without_frame(const struct js_code *code, uint64_t pc)
{
	struct text text = text_of(code);
	struct frame_rule rule = arch_v8_frame_rule(&text, code->start, pc);

	if (!rule.top.kind)
		rule = infer_epilogue(&text, pc);
	return rule.top.kind ? unwind_rule_new(rule) : NULL;
}

const struct resolved_site *node_code_site(struct node *node, struct js_code *code, uint64_t pc,
					   bool exact, uint64_t closure, uint64_t time)
{
	const uint64_t key = (pc - code->start) << 1 | exact;
	struct resolved_site *site = map_get(&code->object.sites, key);
	struct frame frames[MAX_INLINED_FRAMES];

	if (time < code->object.sure_from)
		return NULL;
	if (site || objects_are_full(&node->objects))
		return site;
	/* Its functions must be as read after it was, or they may be those that they replaced. */
	time = MAX(time, code->object.first_seen);

	size_t count = 1;

	if (code->kind == CODE_REGEXP)
		frames[0] = (struct frame){xstrdup("[regexp]"), .role = FRAME_RUNTIME};
	else if (code->bytecode)
		count = baseline_frames(node, code, pc - !exact, closure, time, frames);
	else
		count = optimised_frames(node, code, pc - !exact, time, frames);
	if (!count)
		return NULL;
	site = site_new(node->module, pc - !exact, frames, count);
	site->rule = exact && (!code->bytecode || V8_BASELINE_SETS_UP_FRAME)
			     ? rule_without_frame(code, pc)
			     : NULL;
	return objects_add_site(&node->objects, &code->object, key, site);
}
