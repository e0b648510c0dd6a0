/* Where HotSpot keeps things, from the tables that it exports for its debuggers. */
#pragma once

#include "symbol/runtime/runtime.h"

/* The symbols that describe the tables. */
enum hotspot_export {
	EXPORT_FIELDS,
	EXPORT_FIELD_STRIDE,
	EXPORT_FIELD_TYPE,
	EXPORT_FIELD_NAME,
	EXPORT_FIELD_IS_STATIC,
	EXPORT_FIELD_OFFSET,
	EXPORT_FIELD_ADDRESS,
	EXPORT_TYPES,
	EXPORT_TYPE_STRIDE,
	EXPORT_TYPE_NAME,
	EXPORT_TYPE_SIZE,
	EXPORT_COUNT,
};

struct jvm_build {
	struct runtime_build common;
	unsigned int version;
	uint64_t exports[EXPORT_COUNT];
};

/* Each is a field's offset, a type's size, or the address of a static field. */
struct hotspot_layout {
	uint64_t code_low, code_high, heaps, interpreter, call_stub_return;
	uint64_t flags, flag_count, counters;

	uint64_t array_length, array_data;
	uint64_t heap_memory, heap_segment_map, heap_segment_shift, space_low, space_high;
	uint64_t block_used, block_size;
	uint64_t queue_buffer, queue_end, codelet_size, codelet_description;

	uint64_t blob_name, blob_size, blob_frame_size, blob_code, blob_code_end;
	uint64_t nmethod_size, nmethod_method, nmethod_id, nmethod_entry, nmethod_osr_entry;
	uint64_t nmethod_deopt, nmethod_deopt_handle, nmethod_original_pc;
	uint64_t nmethod_pcs, nmethod_pcs_end, nmethod_scopes, nmethod_metadata;
	/* From Java 25, these lie outside the code cache. */
	uint64_t nmethod_tables, nmethod_tables_size, blob_mutable, blob_mutable_size;
	uint64_t pc_size, pc_offset, pc_scope;

	uint64_t method_constant;
	uint64_t constant_size, constant_pool, constant_flags, constant_code_size, constant_name;
	uint64_t pool_size, pool_holder, pool_source, class_name, symbol_length, symbol_body;

	uint64_t flag_size, flag_name, flag_address;
	uint64_t counters_first, counters_used, counter_length, counter_name, counter_data;
};

/* Every offset and size in a layout is less than this. */
#define MAX_HOTSPOT_STRUCT 512

/* False if BINARY lacks any. */
bool hotspot_find_exports(const struct binary *binary, uint64_t exports[EXPORT_COUNT]);
/* False if the tables cannot be read, or lack a field. */
bool hotspot_read_layout(const struct runtime *runtime, struct hotspot_layout *layout);
/* False if the flag is off, or unknown. */
bool hotspot_flag_is_on(const struct runtime *runtime, const struct hotspot_layout *layout,
			const char *name);
/* The address of the 64-bit performance counter NAME, or 0. */
uint64_t hotspot_find_counter(const struct runtime *runtime, const struct hotspot_layout *layout,
			      const char *name);
