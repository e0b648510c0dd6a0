#include "symbol/runtime/jvm/blob.h"

#include "base/text.h"

#define MAX_BLOB_BYTES (4U << 20)
#define MAX_FRAME_WORDS (1 << 20)
#define FREE_SEGMENT 0xff
#define MAX_HOPS 1024

/* Each byte of a heap's map says how many segments to go back, towards a block's first. */
static uint64_t find_block(const struct jvm *jvm, const struct code_heap *heap, uint64_t address)
{
	uint64_t segment = (address - heap->memory.start) >> heap->segment_shift;

	for (int i = 0; i < MAX_HOPS; i++) {
		uint8_t hop;

		if (!runtime_read(&jvm->common, heap->segment_map + segment, &hop, 1) ||
		    hop == FREE_SEGMENT || hop > segment)
			break;
		if (!hop)
			return heap->memory.start + (segment << heap->segment_shift);
		segment -= hop;
	}
	return 0;
}

static uint64_t find_blob(const struct jvm *jvm, uint64_t address)
{
	for (const struct code_heap *heap = jvm->heaps; heap < jvm->heaps + MAX_CODE_HEAPS;
	     heap++) {
		const uint64_t block =
			range_holds(heap->memory, address) ? find_block(jvm, heap, address) : 0;
		uint8_t used;

		if (block && runtime_read(&jvm->common, block + jvm->layout.block_used, &used, 1) &&
		    used)
			return block + jvm->layout.block_size;
	}
	return 0;
}

static struct bytes bytes_between(struct bytes all, uint64_t start, uint64_t end)
{
	return bytes_part(all, start, end - start);
}

/* Up to Java 21, all is within the blob. */
static void find_inner_tables(const struct hotspot_layout *layout, struct code_blob *blob)
{
	const struct bytes all = {blob->data, blob->object.extent};
	const uint64_t scopes = bytes_word(all, layout->nmethod_scopes) - blob->object.address;
	const uint32_t pcs = bytes_u32(all, layout->nmethod_pcs);

	blob->entry = bytes_word(all, layout->nmethod_entry);
	blob->deopt_handlers[0] = bytes_word(all, layout->nmethod_deopt);
	blob->deopt_handlers[1] = bytes_word(all, layout->nmethod_deopt_handle);
	blob->metadata = bytes_between(all, bytes_u32(all, layout->nmethod_metadata), scopes);
	blob->scopes = bytes_between(all, scopes, pcs);
	blob->pcs = bytes_between(all, pcs, bytes_u32(all, layout->nmethod_pcs_end));
}

static void read_outer_tables(const struct jvm *jvm, struct code_blob *blob, size_t tables_size,
			      size_t mutable_size)
{
	const struct hotspot_layout *layout = &jvm->layout;
	const struct bytes all = {blob->data, blob->object.extent};
	uint8_t *space = blob->data + all.size;
	const struct bytes tables = {space, tables_size};
	const struct bytes mutable = {space + tables_size, mutable_size};
	const uint32_t scopes = bytes_u32(all, layout->nmethod_scopes);

	blob->entry = blob->code.start + bytes_u16(all, layout->nmethod_entry);
	blob->deopt_handlers[0] = blob->object.address + bytes_u32(all, layout->nmethod_deopt);
	blob->deopt_handlers[1] =
		blob->object.address + bytes_u32(all, layout->nmethod_deopt_handle);
	if (!runtime_read(&jvm->common, bytes_word(all, layout->nmethod_tables), space,
			  tables.size) ||
	    !runtime_read(&jvm->common, bytes_word(all, layout->blob_mutable), space + tables.size,
			  mutable.size))
		return;
	blob->metadata =
		bytes_between(mutable, bytes_u32(all, layout->nmethod_metadata), mutable.size);
	blob->scopes = bytes_between(tables, scopes, tables.size);
	blob->pcs = bytes_between(tables, bytes_u32(all, layout->nmethod_pcs), scopes);
}

/* What tells a blob from any other at its address. */
struct blob_header {
	uint8_t data[MAX_HOTSPOT_STRUCT];
	struct bytes bytes;
	char name[BLOB_NAME_BYTES];
	bool is_nmethod;
	uint64_t identity;
};

static bool read_header(const struct jvm *jvm, uint64_t start, struct blob_header *header)
{
	const struct hotspot_layout *layout = &jvm->layout;
	const uint32_t size = remote_u32(&jvm->common, start + layout->blob_size);
	const struct bytes all = {header->data, MIN(size, layout->nmethod_size)};

	if (!runtime_read(&jvm->common, start, header->data, all.size) ||
	    !remote_string(&jvm->common, bytes_word(all, layout->blob_name), header->name,
			   sizeof(header->name)))
		return false;
	header->bytes = all;
	header->is_nmethod = starts_with(header->name, "nmethod", "native nmethod");
	header->identity = hash_text(size, header->name);
	if (header->is_nmethod)
		header->identity = hash_mix(header->identity, bytes_u32(all, layout->nmethod_id));
	return true;
}

static struct code_blob *read_blob(const struct jvm *jvm, uint64_t start,
				   const struct blob_header *header)
{
	const struct hotspot_layout *layout = &jvm->layout;
	const struct bytes all = header->bytes;
	const bool is_compact = jvm->version >= 25;
	const bool has_outer = is_compact && header->is_nmethod;
	const size_t size = bytes_u32(all, layout->blob_size);
	const size_t tables_size = has_outer ? bytes_u32(all, layout->nmethod_tables_size) : 0;
	const size_t mutable_size = has_outer ? bytes_u32(all, layout->blob_mutable_size) : 0;
	const size_t bytes = sizeof(struct code_blob) + size + tables_size + mutable_size;
	const int32_t frame_words = (int32_t)bytes_u32(all, layout->blob_frame_size);

	if (bytes > MAX_BLOB_BYTES || frame_words > MAX_FRAME_WORDS)
		return NULL;

	auto_free struct code_blob *blob = xcalloc(1, bytes);

	if (!runtime_read(&jvm->common, start, blob->data, size))
		return NULL;
	blob->object =
		(struct remote_object){start, size, header->identity, bytes, .kind = JVM_BLOB};
	memcpy(blob->name, header->name, sizeof(blob->name));
	blob->frame_size = frame_words * (int64_t)WORD_BYTES;
	blob->code.start = is_compact ? start + bytes_u32(all, layout->blob_code)
				      : bytes_word(all, layout->blob_code);
	blob->code.end = start + bytes_u32(all, layout->blob_code_end);
	if (blob->code.start < start || blob->code.start > blob->code.end ||
	    blob->code.end - start > size)
		return NULL;
	if (!header->is_nmethod)
		return take(blob);
	blob->method = bytes_word(all, layout->nmethod_method);
	blob->osr_entry = bytes_word(all, layout->nmethod_osr_entry);
	blob->original_pc = (int32_t)bytes_u32(all, layout->nmethod_original_pc);
	if (has_outer)
		read_outer_tables(jvm, blob, tables_size, mutable_size);
	else
		find_inner_tables(layout, blob);
	return take(blob);
}

static struct remote_object *look_up(struct jvm *jvm, uint64_t address, uint64_t time)
{
	const uint64_t start = find_blob(jvm, address);
	struct remote_object *known = objects_current(&jvm->objects, JVM_BLOB, start, time);
	struct blob_header header;

	if (known)
		return known;
	if (!start || !read_header(jvm, start, &header))
		return jvm_has_gone(jvm)
			       ? objects_last_known(&jvm->objects, JVM_BLOB, address, time)
			       : NULL;
	known = objects_confirm(&jvm->objects, JVM_BLOB, start, header.identity);

	struct code_blob *blob = known ? NULL : read_blob(jvm, start, &header);

	return blob ? jvm_add_object(jvm, &blob->object) : known;
}

struct code_blob *jvm_blob(struct jvm *jvm, uint64_t address, uint64_t time)
{
	struct remote_object *object = objects_current_code(&jvm->objects, address, time);

	if (!object && (object = look_up(jvm, address, time)))
		objects_note_code(&jvm->objects, address, object);

	struct code_blob *blob = (struct code_blob *)object;

	return blob && range_holds(blob->code, address) ? blob : NULL;
}

void blob_text(const struct code_blob *blob, struct text *text)
{
	text->fd = -1;
	text->copy = blob->data;
	text->segment = (struct segment){blob->code.start - blob->object.address,
					 blob->code.end - blob->code.start, blob->code.start};
	text->window_address = text->window_size = 0;
}

uint32_t blob_scope_at(const struct jvm *jvm, const struct code_blob *blob, uint64_t pc)
{
	const struct hotspot_layout *layout = &jvm->layout;
	const int64_t sought = (int64_t)(pc - blob->code.start);

	for (size_t low = 0, high = blob->pcs.size / layout->pc_size; low < high;) {
		const size_t middle = (low + high) / 2;
		const uint64_t record = middle * layout->pc_size;
		const int32_t offset = (int32_t)bytes_u32(blob->pcs, record + layout->pc_offset);

		if (offset == sought)
			return bytes_u32(blob->pcs, record + layout->pc_scope);
		if (offset < sought)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}
