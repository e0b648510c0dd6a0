#include "symbol/runtime/node/layout.h"

#include "base/text.h"

#define MAX_OFFSET 4096
#define MIN_BUILTINS_BYTES (512U << 10)
#define BYTECODE_SIZES "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"

/* A symbol's name goes on with its field's C++ type, which varies. */
static const struct layout_symbol {
	size_t member;
	const char *prefix;
	bool is_optional; /* some versions lack it */
} SYMBOLS[] = {
#define ROW(name, ...)                                                                             \
	{                                                                                          \
		offsetof(struct v8_layout, name), .prefix = __VA_ARGS__                            \
	}
	ROW(map_type, "class_Map__instance_type__"),
	ROW(array_length, "class_FixedArrayBase__length__"),
	ROW(array_data, "class_FixedArray__data__"),
	ROW(type_function, "type_JSFunction__"),
	ROW(type_shared, "type_SharedFunctionInfo__"),
	ROW(type_script, "type_Script__"),
	ROW(type_scope, "type_ScopeInfo__"),
	ROW(type_bytecode, "type_BytecodeArray__"),
	ROW(type_code, "type_Code__"),
	ROW(type_instructions, "type_InstructionStream__", true),
	ROW(type_weak_list, "type_WeakArrayList__"),
	ROW(first_nonstring, "FirstNonstringType"),
	ROW(string_length, "class_String__length__"),
	ROW(string_chars, "class_SeqOneByteString__chars__", true),
	ROW(cons_first, "class_ConsString__first__"),
	ROW(cons_second, "class_ConsString__second__"),
	ROW(sliced_parent, "class_SlicedString__parent__"),
	ROW(sliced_offset, "class_SlicedString__offset__"),
	ROW(thin_actual, "class_ThinString__actual__"),
	ROW(external_resource, "class_ExternalString__resource__"),
	ROW(slot_context, "off_fp_context"),
	ROW(slot_function, "off_fp_function"),
	ROW(slot_bytecode, "off_fp_bytecode_array"),
	ROW(slot_bytecode_offset, "off_fp_bytecode_offset"),
	ROW(function_shared, "class_JSFunction__shared__"),
	ROW(shared_name, "class_SharedFunctionInfo__name_or_scope_info__"),
	ROW(shared_script, "class_SharedFunctionInfo__script_"),
	ROW(script_source, "class_Script__source__"),
	ROW(script_name, "class_Script__name__"),
	ROW(script_line_ends, "class_Script__line_ends__"),
	ROW(script_eval_position, "class_Script__eval_from_position__"),
	ROW(scope_locals_index, "scopeinfo_idx_ncontextlocals"),
	ROW(scope_variables_index, "scopeinfo_idx_first_vars"),
	ROW(bytecode_data, "class_BytecodeArray__data__"),
	ROW(code_kind_baseline, "CodeKindBaseline"),
	ROW(code_kind_mask, "CodeKindFieldMask"),
	ROW(code_flags, "class_Code__flags__", true),
	ROW(code_size, "class_Code__instruction_size__", true),
	ROW(instructions_start, "class_Code__instruction_start__uintptr_t", true),
	ROW(instructions_start, "class_InstructionStream__instruction_start__", true),
	ROW(deopt_literals_index, "DeoptimizationDataLiteralArrayIndex", true),
	ROW(deopt_shared_index, "DeoptimizationDataSharedFunctionInfoIndex", true),
	ROW(deopt_shared_index, "DeoptimizationDataWrappedSharedFunctionInfoIndex", true),
	ROW(deopt_inlining_index, "DeoptimizationDataInliningPositionsIndex", true),
#undef ROW
};

static const struct node_release {
	unsigned int node;
	unsigned int v8;
	struct v8_layout unlisted;
} RELEASES[] = {
	{18,
	 102,
	 {.bytecode_positions = 32,
	  .code_data = 16,
	  .code_positions = 24,
	  .deopt_literals_index = 2,
	  .deopt_shared_index = 6,
	  .deopt_inlining_index = 7}},
	{20,
	 113,
	 {.bytecode_positions = 32,
	  .code_data = 16,
	  .code_positions = 24,
	  .code_flags = 48,
	  .code_size = 56}},
	{22,
	 124,
	 {.string_chars = 16, .bytecode_positions = 24, .code_data = 8, .code_positions = 16}},
	{24,
	 136,
	 {.string_chars = 16, .bytecode_positions = 24, .code_data = 8, .code_positions = 16}},
};

/* One that is zero may be in .bss, which the file does not hold. */
static int32_t constant_at(const struct binary *binary, uint64_t address)
{
	int32_t value;

	return binary_read(binary, address, &value, sizeof(value)) ? value : 0;
}

/* False if one is missing, or if V8 was built to compress its pointers. */
static bool read_symbols(const struct binary *binary, struct v8_layout *layout)
{
	const struct symbol_table table =
		symbol_table_open(binary->elf, SHT_DYNSYM, ELF_MAX_TABLE_BYTES);
	bool found[ARRAY_SIZE(SYMBOLS)] = {0};
	const char *name;
	GElf_Sym entry;

	for (size_t index = 1; (name = symbol_table_entry(&table, index, &entry)); index++) {
		for (size_t i = 0; starts_with(name, "v8dbg_") && i < ARRAY_SIZE(SYMBOLS); i++) {
			if (!starts_with(name + strlen("v8dbg_"), SYMBOLS[i].prefix))
				continue;

			const int32_t value = constant_at(binary, entry.st_value);

			if (value <= -MAX_OFFSET || value >= MAX_OFFSET)
				return false;
			memcpy((char *)layout + SYMBOLS[i].member, &value, sizeof(value));
			found[i] = true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(SYMBOLS); i++)
		if (!found[i] && !SYMBOLS[i].is_optional)
			return false;
	layout->type_instructions = layout->type_instructions ?: layout->type_code;
	return constant_at(binary, binary_export(binary, "v8dbg_TaggedSize").start) ==
	       sizeof(uint64_t);
}

/* They have no symbols in a stripped file, but they are its only large stretch without rules. */
static struct range find_builtins(struct binary *binary)
{
	struct range widest = {0, MIN_BUILTINS_BYTES};
	uint64_t end = 0;

	vec_for_each(function, &eh_frame_functions(binary_eh_frame(binary))->all) {
		if (end && function->start > end &&
		    function->start - end > widest.end - widest.start)
			widest = (struct range){end, function->start};
		end = function->start + function->size;
	}

	const uint64_t offset = widest.start ? binary_offset(binary, widest.start, PF_X) : 0;

	return (struct range){offset, offset ? offset + widest.end - widest.start : 0};
}

static void read_bytecode_sizes(struct binary *binary, struct node_build *build)
{
	struct range table = binary_export(binary, BYTECODE_SIZES);

	if (!table.start) {
		binary_load_symbols(binary);
		vec_for_each(symbol, &binary->symbols)
			if (!strcmp(symbol->name, BYTECODE_SIZES))
				table = (struct range){symbol->address,
						       symbol->address + symbol->size};
	}

	const uint64_t size = table.end - table.start;

	if (size <= sizeof(build->bytecode_sizes) &&
	    binary_read(binary, table.start, build->bytecode_sizes, size))
		build->bytecode_count = size / OPERAND_SCALES;
}

struct node_build *node_build_read(struct binary *binary)
{
	const uint64_t major_at = binary_export(binary, "_ZN2v88internal7Version6major_E").start;

	if (!major_at)
		return NULL;

	struct node_build *build = xcalloc(1, sizeof(*build));
	const unsigned int major = constant_at(binary, major_at);
	const unsigned int minor =
		constant_at(binary, binary_export(binary, "_ZN2v88internal7Version6minor_E").start);

	build->version = major * 10 + minor;
	for (const struct node_release *release = RELEASES;
	     release < RELEASES + ARRAY_SIZE(RELEASES); release++) {
		if (release->v8 != build->version)
			continue;
		build->common.name = xasprintf("Node %u (V8 %u.%u)", release->node, major, minor);
		build->layout = release->unlisted;
		if (!read_symbols(binary, &build->layout))
			build->common.refusal = xstrdup(
				"it was built with compressed pointers, or without V8's postmortem "
				"metadata");
		build->builtins = find_builtins(binary);
		read_bytecode_sizes(binary, build);
		return build;
	}
	build->common.name = xasprintf("Node with V8 %u.%u", major, minor);
	build->common.refusal = xstrdup("perfgate knows Node 18, 20, 22 and 24");
	return build;
}
