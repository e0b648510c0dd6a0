#include "symbol/runtime/node/function.h"

#include "base/text.h"
#include "symbol/runtime/node/isolate.h"

#define MAX_SOURCE_UNITS (16U << 20)
#define MAX_LINES (1U << 20)
/* A scope with so many locals keeps their names in a table of its own. */
#define MAX_INLINED_LOCALS 75
#define SCOPE_HAS_NAME (3U << 12)
#define SCOPE_HAS_INFERRED_NAME (1U << 14)
#define DEBUG_INFO_SCRIPT 24

struct js_script {
	struct remote_object object;
	int32_t first_line;
	uint32_t length; /* of the part of the source that was read */
	struct {
		struct line_start *items;
		size_t count;
	} lines;
	struct line_start {
		uint32_t start;
	} data[];
};

uint64_t next_varint(struct bytes *stream)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64; shift += 7) {
		const uint64_t byte = bytes_next(stream);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}

/* From the lowest bit: whether it is outside JavaScript, 30 of offset, 16 of inlining; each + 1. */
struct source_position source_position_of(uint64_t packed)
{
	return (struct source_position){
		packed & 1 ? NO_POSITION : (int32_t)(packed >> 1 & 0x3fffffff) - 1,
		(int32_t)(packed >> 31 & 0xffff) - 1,
	};
}

struct source_position source_position_at(struct bytes table, int64_t at)
{
	uint64_t packed = 0;

	/* Steps are in zigzag form. The sign of the code's only tells statements from expressions.
	 */
	for (int64_t offset = -1; table.size;) {
		offset += (uint32_t)next_varint(&table) >> 1;
		if (offset > at)
			break;

		const uint64_t step = next_varint(&table);

		packed += step >> 1 ^ -(step & 1);
	}
	return source_position_of(packed);
}

static bool ends_line(const uint16_t *units, size_t count, size_t i)
{
	return units[i] == '\n' || units[i] == 0x2028 || units[i] == 0x2029 ||
	       (units[i] == '\r' && (i + 1 == count || units[i + 1] != '\n'));
}

static struct js_script *read_script(const struct node *node, uint64_t address, uint64_t identity)
{
	const struct v8_layout *layout = node->layout;
	size_t count = 0;
	auto_free uint16_t *units = heap_string_units(
		node, heap_field(node, address, layout->script_source), MAX_SOURCE_UNITS, &count);
	size_t lines = 1;

	if (!units)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		lines += ends_line(units, count, i);
		if (lines == MAX_LINES)
			count = i + 1;
	}

	const size_t bytes = sizeof(struct js_script) + lines * sizeof(struct line_start);
	struct js_script *script = xcalloc(1, bytes);

	script->object = (struct remote_object){address, 0, identity, bytes, .kind = NODE_SCRIPT};
	script->first_line =
		smi_value(heap_field(node, address, layout->script_name + (int64_t)WORD_BYTES));
	script->length = count;
	script->lines.items = script->data;
	script->lines.count = 1;
	for (size_t i = 0; i < count && script->lines.count < lines; i++)
		if (ends_line(units, count, i))
			script->data[script->lines.count++].start = i + 1;
	return script;
}

/* 0 if it is not known. */
static unsigned int line_at(struct node *node, uint64_t address, int32_t position, uint64_t time)
{
	struct remote_object *object = objects_current(&node->objects, NODE_SCRIPT, address, time);

	if (!object && heap_type(node, address) == node->layout->type_script) {
		const uint32_t identity = script_id(node, address);

		object = objects_confirm(&node->objects, NODE_SCRIPT, address, identity);

		struct js_script *fresh = object ? NULL : read_script(node, address, identity);

		object = fresh ? objects_add(&node->objects, &fresh->object) : object;
	} else if (!object && node_has_gone(node)) {
		object = objects_last_known(&node->objects, NODE_SCRIPT, address, time);
	}

	const struct js_script *script = (struct js_script *)object;

	if (!script || position < 0 || (uint32_t)position > script->length)
		return 0;

	const int64_t line =
		script->first_line + (int64_t)count_starting_by(&script->lines, (uint32_t)position);

	return MAX(line, 0);
}

struct scope_facts {
	uint64_t name;
	uint64_t inferred_name;
	int32_t start;
};

/* After its header, a ScopeInfo has only the parts that its flags name. */
static struct scope_facts read_scope(const struct node *node, uint64_t scope)
{
	const struct v8_layout *layout = node->layout;
	const int64_t word = WORD_BYTES;
	const uint64_t first = heap_field(node, scope, word);
	/* From V8 13, the flags are not a Smi, and the position is in the header. */
	const bool is_new = node->build->version >= 130;
	const uint32_t flags = is_new ? first : first >> 32;
	const int64_t locals =
		smi_value(heap_field(node, scope, (1 + layout->scope_locals_index) * word));
	int64_t index = 1 + layout->scope_variables_index + locals +
			(locals < MAX_INLINED_LOCALS ? locals : 1);
	struct scope_facts facts = {0};

	if (flags & SCOPE_HAS_NAME) {
		facts.name = heap_field(node, scope, index * word);
		index += 2;
	}
	if (flags & SCOPE_HAS_INFERRED_NAME)
		facts.inferred_name = heap_field(node, scope, index++ * word);
	facts.start = smi_value(
		heap_field(node, scope, (is_new ? 2 + layout->scope_locals_index : index) * word));
	return facts;
}

static uint64_t script_of(const struct node *node, uint64_t shared)
{
	uint64_t script = heap_field(node, shared, node->layout->shared_script);

	/* Under a debugger or code coverage, up to Node 20. */
	if (heap_type(node, script) != node->layout->type_script && !is_smi(script))
		script = heap_field(node, script, DEBUG_INFO_SCRIPT);
	return heap_type(node, script) == node->layout->type_script ? script : 0;
}

static struct js_function *read_function(struct node *node, uint64_t script,
					 const struct scope_facts *scope, uint64_t time)
{
	auto_free char *given =
		heap_name(node, scope->name) ?: heap_name(node, scope->inferred_name);
	auto_free char *url = heap_name(node, heap_field(node, script, node->layout->script_name));
	const char *name = given ?: "<anonymous>";
	const char *file = url && starts_with(url, "file://") ? url + strlen("file://") : url ?: "";
	const size_t bytes = sizeof(struct js_function) + strlen(name) + strlen(file) + 2;
	struct js_function *function = xcalloc(1, bytes);
	char *rest = stpcpy(function->name, name) + 1;

	stpcpy(rest, file);
	function->file = rest;
	function->first_line = line_at(node, script, scope->start, time);
	function->object.bytes = bytes;
	function->object.kind = NODE_FUNCTION;
	return function;
}

static struct js_function *look_up(struct node *node, uint64_t shared, uint64_t time)
{
	const struct v8_layout *layout = node->layout;
	const uint64_t script = script_of(node, shared);
	const uint64_t scope_info = heap_field(node, shared, layout->shared_name);

	if (!script || heap_type(node, scope_info) != layout->type_scope)
		return NULL;

	const struct scope_facts scope = read_scope(node, scope_info);
	const uint64_t identity = (uint64_t)script_id(node, script) << 32 | (uint32_t)scope.start;
	struct js_function *function = (struct js_function *)objects_confirm(
		&node->objects, NODE_FUNCTION, shared, identity);

	if (!function) {
		function = read_function(node, script, &scope, time);
		function->object.address = shared;
		function->object.identity = identity;
		if (!node_add_object(node, &function->object, script_id(node, script)))
			return NULL;
	}
	function->script = script;
	function->bytecode = shared_bytecode(node, shared);

	const uint64_t positions = heap_field(node, function->bytecode, layout->bytecode_positions);
	const uint64_t length =
		is_smi(positions) ? 0 : heap_field(node, positions, layout->array_length);

	function->positions = length && !(uint32_t)length ? positions : 0;
	node_note_owner(node, function->bytecode, shared);
	return function;
}

struct js_function *node_function(struct node *node, uint64_t shared, uint64_t time)
{
	struct remote_object *object = objects_current(&node->objects, NODE_FUNCTION, shared, time);

	if (!object && heap_type(node, shared) == node->layout->type_shared)
		return look_up(node, shared, time);
	if (!object && node_has_gone(node))
		object = objects_last_known(&node->objects, NODE_FUNCTION, shared, time);
	return (struct js_function *)object;
}

static struct js_function *if_owner(struct node *node, uint64_t shared, uint64_t bytecode,
				    uint64_t time)
{
	struct js_function *function = node_function(node, shared, time);

	return function && function->bytecode == bytecode ? function : NULL;
}

static struct js_function *known_owner(struct node *node, uint64_t bytecode, uint64_t time)
{
	uint64_t shared;

	return numbers_get(&node->owners, bytecode, &shared)
		       ? if_owner(node, shared, bytecode, time)
		       : NULL;
}

/* A closure is often young, and then long since moved. Bytecode seldom moves. */
struct js_function *node_function_of_bytecode(struct node *node, uint64_t bytecode,
					      uint64_t closure, uint64_t time)
{
	struct js_function *function = known_owner(node, bytecode, time);

	if (function || heap_type(node, bytecode) != node->layout->type_bytecode)
		return function;
	if (!is_smi(closure))
		function = if_owner(node, heap_field(node, closure, node->layout->function_shared),
				    bytecode, time);
	if (!function && node_index_owners(node, time))
		function = known_owner(node, bytecode, time);
	return function;
}

struct frame node_function_frame(struct node *node, const struct js_function *function,
				 int32_t position, uint64_t time)
{
	const char *file = function->file;

	return (struct frame){
		.function = xstrdup(function->name),
		.file = *file ? xstrdup(file) : NULL,
		.line = line_at(node, function->script, position, time) ?: function->first_line,
		.role = starts_with(file, "node:") || strstr(file, "/node_modules/") ? FRAME_LIBRARY
										     : FRAME_USER,
	};
}

const struct resolved_site *node_bytecode_site(struct node *node, struct js_function *function,
					       int32_t index, uint64_t time)
{
	const uint32_t key = function->positions ? index + 1 : 0;
	const struct resolved_site *site = map_get(&function->object.sites, key);

	if (site || objects_are_full(&node->objects))
		return site;

	auto_with(cleanup_bytes) struct bytes table = heap_bytes(node, function->positions);
	const struct frame frame =
		node_function_frame(node, function, source_position_at(table, index).offset, time);

	return objects_add_site(&node->objects, &function->object, key,
				site_new(node->module, function->bytecode + key, &frame, 1));
}
