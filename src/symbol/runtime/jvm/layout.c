#include "symbol/runtime/jvm/layout.h"

#include "symbol/runtime/remote.h"

#define MAX_ENTRIES 4096
#define MAX_COUNTER_BYTES (2U << 20)
#define NAME_BYTES 48

static const char *const EXPORTS[EXPORT_COUNT] = {
	[EXPORT_FIELDS] = "gHotSpotVMStructs",
	[EXPORT_FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[EXPORT_FIELD_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
	[EXPORT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
	[EXPORT_FIELD_IS_STATIC] = "gHotSpotVMStructEntryIsStaticOffset",
	[EXPORT_FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[EXPORT_FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[EXPORT_TYPES] = "gHotSpotVMTypes",
	[EXPORT_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[EXPORT_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[EXPORT_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

static const struct layout_row {
	size_t member;
	const char *type;
	const char *field; /* NULL for the type's size */
	unsigned int since;
	unsigned int until; /* the first version without it, or 0 */
} ROWS[] = {
#define ROW(name, ...)                                                                             \
	{                                                                                          \
		offsetof(struct hotspot_layout, name), .type = __VA_ARGS__                         \
	}
	ROW(code_low, "CodeCache", "_low_bound"),
	ROW(code_high, "CodeCache", "_high_bound"),
	ROW(heaps, "CodeCache", "_heaps"),
	ROW(interpreter, "AbstractInterpreter", "_code"),
	ROW(call_stub_return, "StubRoutines", "_call_stub_return_address"),
	ROW(flags, "JVMFlag", "flags"),
	ROW(flag_count, "JVMFlag", "numFlags"),
	ROW(counters, "PerfMemory", "_prologue"),
	ROW(array_length, "GrowableArrayBase", "_len"),
	ROW(array_data, "GrowableArray<int>", "_data"),
	ROW(heap_memory, "CodeHeap", "_memory"),
	ROW(heap_segment_map, "CodeHeap", "_segmap"),
	ROW(heap_segment_shift, "CodeHeap", "_log2_segment_size"),
	ROW(space_low, "VirtualSpace", "_low_boundary"),
	ROW(space_high, "VirtualSpace", "_high_boundary"),
	ROW(block_used, "HeapBlock::Header", "_used"),
	ROW(block_size, "HeapBlock"),
	ROW(queue_buffer, "StubQueue", "_stub_buffer"),
	ROW(queue_end, "StubQueue", "_queue_end"),
	ROW(codelet_size, "InterpreterCodelet", "_size"),
	ROW(codelet_description, "InterpreterCodelet", "_description"),
	ROW(blob_name, "CodeBlob", "_name"),
	ROW(blob_size, "CodeBlob", "_size"),
	ROW(blob_frame_size, "CodeBlob", "_frame_size"),
	ROW(blob_code, "CodeBlob", "_code_begin", .until = 25),
	ROW(blob_code, "CodeBlob", "_code_offset", .since = 25),
	ROW(blob_code_end, "CodeBlob", "_data_offset"),
	ROW(blob_mutable, "CodeBlob", "_mutable_data", .since = 25),
	ROW(blob_mutable_size, "CodeBlob", "_mutable_data_size", .since = 25),
	ROW(nmethod_size, "nmethod"),
	ROW(nmethod_method, "CompiledMethod", "_method", .until = 25),
	ROW(nmethod_method, "nmethod", "_method", .since = 25),
	ROW(nmethod_id, "nmethod", "_compile_id"),
	ROW(nmethod_entry, "nmethod", "_verified_entry_point", .until = 25),
	ROW(nmethod_entry, "nmethod", "_verified_entry_offset", .since = 25),
	ROW(nmethod_osr_entry, "nmethod", "_osr_entry_point"),
	ROW(nmethod_deopt, "CompiledMethod", "_deopt_handler_begin", .until = 25),
	ROW(nmethod_deopt, "nmethod", "_deopt_handler_offset", .since = 25),
	ROW(nmethod_deopt_handle, "CompiledMethod", "_deopt_mh_handler_begin", .until = 25),
	ROW(nmethod_deopt_handle, "nmethod", "_deopt_mh_handler_offset", .since = 25),
	ROW(nmethod_original_pc, "nmethod", "_orig_pc_offset"),
	ROW(nmethod_pcs, "nmethod", "_scopes_pcs_offset"),
	ROW(nmethod_pcs_end, "nmethod", "_dependencies_offset", .until = 25),
	ROW(nmethod_scopes, "CompiledMethod", "_scopes_data_begin", .until = 25),
	ROW(nmethod_scopes, "nmethod", "_scopes_data_offset", .since = 25),
	ROW(nmethod_metadata, "nmethod", "_metadata_offset", .until = 25),
	ROW(nmethod_metadata, "CodeBlob", "_relocation_size", .since = 25),
	ROW(nmethod_tables, "nmethod", "_immutable_data", .since = 25),
	ROW(nmethod_tables_size, "nmethod", "_immutable_data_size", .since = 25),
	ROW(pc_size, "PcDesc"),
	ROW(pc_offset, "PcDesc", "_pc_offset"),
	ROW(pc_scope, "PcDesc", "_scope_decode_offset"),
	ROW(method_constant, "Method", "_constMethod"),
	ROW(constant_size, "ConstMethod"),
	ROW(constant_pool, "ConstMethod", "_constants"),
	ROW(constant_flags, "ConstMethod", "_flags", .until = 21),
	ROW(constant_flags, "ConstMethod", "_flags._flags", .since = 21),
	ROW(constant_code_size, "ConstMethod", "_code_size"),
	ROW(constant_name, "ConstMethod", "_name_index"),
	ROW(pool_size, "ConstantPool"),
	ROW(pool_holder, "ConstantPool", "_pool_holder"),
	ROW(pool_source, "ConstantPool", "_source_file_name_index"),
	ROW(class_name, "Klass", "_name"),
	ROW(symbol_length, "Symbol", "_length"),
	ROW(symbol_body, "Symbol", "_body"),
	ROW(flag_size, "JVMFlag"),
	ROW(flag_name, "JVMFlag", "_name"),
	ROW(flag_address, "JVMFlag", "_addr"),
	ROW(counters_first, "PerfDataPrologue", "entry_offset"),
	ROW(counters_used, "PerfDataPrologue", "used"),
	ROW(counter_length, "PerfDataEntry", "entry_length"),
	ROW(counter_name, "PerfDataEntry", "name_offset"),
	ROW(counter_data, "PerfDataEntry", "data_offset"),
#undef ROW
};

struct layout_search {
	const struct runtime *runtime;
	unsigned int version;
	uint64_t exports[EXPORT_COUNT]; /* their values */
	struct hotspot_layout *layout;
	bool found[ARRAY_SIZE(ROWS)];
};

bool hotspot_find_exports(const struct binary *binary, uint64_t exports[EXPORT_COUNT])
{
	for (int i = 0; i < EXPORT_COUNT; i++) {
		exports[i] = binary_export(binary, EXPORTS[i]).start;
		if (!exports[i])
			return false;
	}
	return true;
}

static bool applies(const struct layout_row *row, unsigned int version)
{
	return version >= row->since && (!row->until || version < row->until);
}

/* FIELD is empty for a type's size. */
static void offer(struct layout_search *search, const char *type, const char *field, uint64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(ROWS); i++) {
		const struct layout_row *row = &ROWS[i];
		const bool is_static = row->member < offsetof(struct hotspot_layout, array_length);

		if (!applies(row, search->version) || strcmp(row->type, type) != 0 ||
		    strcmp(row->field ?: "", field) != 0 ||
		    (!is_static && value >= MAX_HOTSPOT_STRUCT))
			continue;
		memcpy((char *)search->layout + row->member, &value, sizeof(value));
		search->found[i] = true;
	}
}

/* The string that the word at SLOT points to. */
static bool read_name(const struct runtime *runtime, uint64_t slot, char name[NAME_BYTES])
{
	return remote_string(runtime, remote_word(runtime, slot), name, NAME_BYTES);
}

static void read_tables(struct layout_search *search)
{
	const struct runtime *runtime = search->runtime;
	const uint64_t *at = search->exports;
	char type[NAME_BYTES];
	char field[NAME_BYTES];

	for (uint64_t i = 0, entry = at[EXPORT_FIELDS];
	     i < MAX_ENTRIES && read_name(runtime, entry + at[EXPORT_FIELD_TYPE], type) &&
	     read_name(runtime, entry + at[EXPORT_FIELD_NAME], field);
	     i++, entry += at[EXPORT_FIELD_STRIDE]) {
		const bool is_static = remote_u32(runtime, entry + at[EXPORT_FIELD_IS_STATIC]);

		offer(search, type, field,
		      remote_word(
			      runtime,
			      entry + at[is_static ? EXPORT_FIELD_ADDRESS : EXPORT_FIELD_OFFSET]));
	}
	for (uint64_t i = 0, entry = at[EXPORT_TYPES];
	     i < MAX_ENTRIES && read_name(runtime, entry + at[EXPORT_TYPE_NAME], type);
	     i++, entry += at[EXPORT_TYPE_STRIDE])
		offer(search, type, "", remote_word(runtime, entry + at[EXPORT_TYPE_SIZE]));
}

bool hotspot_read_layout(const struct runtime *runtime, struct hotspot_layout *layout)
{
	const struct jvm_build *build = container_of(runtime->build, struct jvm_build, common);
	struct layout_search search = {runtime, build->version, .layout = layout};

	for (int i = 0; i < EXPORT_COUNT; i++)
		search.exports[i] = remote_word(runtime, build->exports[i] + runtime->bias);
	read_tables(&search);
	for (size_t i = 0; i < ARRAY_SIZE(ROWS); i++)
		if (!search.found[i] && applies(&ROWS[i], build->version))
			return false;
	return layout->pc_size != 0;
}

bool hotspot_flag_is_on(const struct runtime *runtime, const struct hotspot_layout *layout,
			const char *name)
{
	const uint64_t count = remote_word(runtime, layout->flag_count);
	uint64_t flag = remote_word(runtime, layout->flags);
	char found[NAME_BYTES];
	uint8_t value;

	for (uint64_t i = 0; i < count && i < MAX_ENTRIES; i++, flag += layout->flag_size)
		if (read_name(runtime, flag + layout->flag_name, found) && !strcmp(found, name))
			return runtime_read(runtime,
					    remote_word(runtime, flag + layout->flag_address),
					    &value, 1) &&
			       value;
	return false;
}

uint64_t hotspot_find_counter(const struct runtime *runtime, const struct hotspot_layout *layout,
			      const char *name)
{
	const uint64_t start = remote_word(runtime, layout->counters);
	const uint32_t size = remote_u32(runtime, start + layout->counters_used);
	auto_free uint8_t *copy = remote_copy(runtime, start, size, MAX_COUNTER_BYTES);
	const struct bytes all = {copy, copy ? size : 0};
	const size_t name_size = strlen(name) + 1;

	for (uint64_t entry = bytes_u32(all, layout->counters_first), length;
	     (length = bytes_u32(all, entry + layout->counter_length)); entry += length) {
		const struct bytes found = bytes_part(
			all, entry + bytes_u32(all, entry + layout->counter_name), name_size);

		if (found.size && !memcmp(found.data, name, name_size))
			return start + entry + bytes_u32(all, entry + layout->counter_data);
	}
	return 0;
}
