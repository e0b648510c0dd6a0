#include "probe/code/disassembly.h"

#include <dwarf.h>
#include <sys/param.h>

#include "arch/elf.h"
#include "arch/scan.h"

#define MAX_FUNCTION_SIZE (4 << 20)
#define MAX_CODE_SIZE (512 << 20)
/* So that what a probe moves past adds up to a frame offset that fits. */
#define MAX_POPPED (PG_MAX_FRAME_OFFSET / (MAX_SKIPPED + 1))

/* How the frame's address is found. False if the unwind table does not say. */
static bool read_frame_rule(struct binary *binary, uint64_t address, Dwarf_Op *first)
{
	auto_free Dwarf_Frame *frame = eh_frame_rule(binary_eh_frame(binary), address);
	Dwarf_Op *rule;
	size_t length;

	if (!frame || dwarf_frame_cfa(frame, &rule, &length) || !length)
		return false;
	*first = length == 1 && rule->atom == DW_OP_bregx ? *rule : (Dwarf_Op){};
	return true;
}

bool has_frame_at(struct binary *binary, uint64_t address)
{
	const struct go_table *go = binary_go_table(binary);
	struct go_function function;
	Dwarf_Op rule;

	if (go_table_find(go, address, &function))
		return go_table_frame_size(go, &function, address) > 0;
	return read_frame_rule(binary, address, &rule) &&
	       (rule.number != REGISTER_SP || rule.number2 != CALL_PUSHED_BYTES);
}

static bool has_frame_pointer_at(struct binary *binary, uint64_t address)
{
	Dwarf_Op rule;

	return read_frame_rule(binary, address, &rule) && rule.number == REGISTER_FP;
}

static bool has_shadow_stack(const struct binary *binary)
{
	const Elf_Data *notes = binary_data(binary, ".note.gnu.property");

	return notes && arch_may_use_shadow_stack(notes->d_buf, notes->d_size);
}

/* Of a function's start. Only Go calls Go. */
static bool is_open_entry(struct binary *binary, uint64_t start)
{
	return !binary_is_go_code(binary, start);
}

/* A table of cases leads into the function at RANGE, or at least to the start of no other. */
static bool is_table_of_cases(struct binary *binary, uint64_t table, struct range range)
{
	uint64_t first;

	return binary_read(binary, table, &first, sizeof(first)) &&
	       (range_holds(range, first) || binary_function_at(binary, first).start != first);
}

/* Settles what the instruction's bytes alone cannot tell. */
static void complete(struct binary *binary, struct range range, struct instruction *at)
{
	if (at->table)
		at->is_switch = is_table_of_cases(binary, at->table, range);
	if (at->is_plain && at->uses_frame)
		at->is_plain = has_frame_pointer_at(binary, at->address);
	if (at->popped >= MAX_POPPED) {
		at->is_plain = false;
		at->popped = 0;
	}
}

bool disassembly_add(struct disassembly *code, struct range range)
{
	const size_t size = range.end - range.start;
	const size_t first = code->instructions.count;

	if (!size || size > MAX_FUNCTION_SIZE)
		return false;

	auto_free uint8_t *bytes = xcalloc(size + MAX_INSTRUCTION_BYTES, 1);
	const struct machine_code raw = {range.start, bytes, size, has_shadow_stack(code->binary),
					 is_open_entry(code->binary, range.start)};

	if (!binary_read(code->binary, range.start, bytes, size) ||
	    !arch_decode(&raw, &code->instructions)) {
		code->instructions.count = first;
		return false;
	}
	for (size_t i = first; i < code->instructions.count; i++)
		complete(code->binary, range, &code->instructions.items[i]);
	vec_push(&code->parts, (struct code_part){range, first, code->instructions.count - first});
	return true;
}

static enum probing probing_of(const struct binary *binary, uint64_t address, bool is_entry)
{
	uint8_t bytes[MAX_INSTRUCTION_BYTES];
	struct machine_code raw = {address, bytes, sizeof(bytes), has_shadow_stack(binary),
				   is_entry};

	/* The code may end sooner. */
	while (raw.size && !binary_read(binary, address, bytes, raw.size))
		raw.size--;
	return arch_probing(&raw);
}

enum probing probing_at(const struct binary *binary, uint64_t address)
{
	return probing_of(binary, address, false);
}

enum probing probing_at_entry(struct binary *binary, uint64_t start)
{
	return probing_of(binary, start, is_open_entry(binary, start));
}

void disassembly_free(struct disassembly *code)
{
	vec_free(&code->parts);
	vec_free(&code->instructions);
}

static const struct code_part *part_at(const struct disassembly *code, uint64_t address)
{
	vec_for_each(part, &code->parts)
		if (range_holds(part->range, address))
			return part;
	return NULL;
}

bool disassembly_holds(const struct disassembly *code, uint64_t address)
{
	return part_at(code, address);
}

static int compare_with_instruction(const void *key, const void *element)
{
	const uint64_t *address = key;
	const struct instruction *instruction = element;

	return (*address > instruction->address) - (*address < instruction->address);
}

const struct instruction *disassembly_at(const struct disassembly *code, uint64_t address)
{
	const struct code_part *part = part_at(code, address);

	return part ? bsearch(&address, code->instructions.items + part->first, part->count,
			      sizeof(struct instruction), compare_with_instruction)
		    : NULL;
}

const struct instruction *disassembly_reach(struct disassembly *code, uint64_t address)
{
	if (!disassembly_holds(code, address))
		disassembly_add(code, binary_function_at(code->binary, address));
	return disassembly_at(code, address);
}

/* From the first executable byte to the last. */
static struct range code_extent(const struct binary *binary)
{
	struct range extent = {UINT64_MAX, 0};

	vec_for_each(segment, &binary->segments) {
		if (!(segment->p_flags & PF_X))
			continue;
		extent.start = MIN(extent.start, segment->p_vaddr);
		extent.end = MAX(extent.end, segment->p_vaddr + segment->p_filesz);
	}
	return extent;
}

static uint8_t *find_far_targets(const struct binary *binary, struct range extent)
{
	if (extent.end - extent.start > MAX_CODE_SIZE)
		return NULL;

	auto_free uint8_t *marks = xcalloc((extent.end - extent.start) / 8 + 1, 1);
	auto_free uint8_t *chunk = xmalloc(SCAN_CHUNK_BYTES + REFERENCE_BYTES);

	vec_for_each(segment, &binary->segments) {
		for (uint64_t at = 0; segment->p_flags & PF_X && at < segment->p_filesz;
		     at += SCAN_CHUNK_BYTES) {
			const struct machine_code raw = {
				.address = segment->p_vaddr + at,
				.bytes = chunk,
				.size = MIN(SCAN_CHUNK_BYTES + REFERENCE_BYTES,
					    segment->p_filesz - at)};

			if (!binary_read(binary, raw.address, chunk, raw.size))
				return NULL;
			arch_mark_far_targets(&raw, extent.start, extent.end - extent.start, marks);
		}
	}
	return take(marks);
}

static bool is_entered_from_afar(struct binary *binary, struct range span)
{
	struct range extent = code_extent(binary);

	if (span.start < extent.start || span.end > extent.end)
		return true;
	if (!binary->far_targets)
		binary->far_targets = find_far_targets(binary, extent);
	for (uint64_t at = span.start - extent.start; at < span.end - extent.start; at++)
		if (!binary->far_targets || binary->far_targets[at / 8] >> at % 8 & 1)
			return true;
	return false;
}

/* An address that is loaded counts too: it may be a label to jump to. */
static bool is_entered_from(const struct disassembly *code, struct range span)
{
	vec_for_each(instruction, &code->instructions)
		if (range_holds(span, instruction->target))
			return true;
	return false;
}

bool disassembly_add_neighbours(struct disassembly *code, struct range span)
{
	for (uint64_t at = span.start - MIN(span.start, SHORT_JUMP_REACH);
	     at < span.end + SHORT_JUMP_REACH; at++) {
		if (disassembly_holds(code, at) || !binary_offset(code->binary, at, PF_X))
			continue;

		struct range function = binary_function_at(code->binary, at);

		if (function.end && !disassembly_add(code, function))
			return false;
	}
	return true;
}

/* Assembly functions share code with their neighbours, by short jumps. */
static bool is_entered_from_nearby(const struct disassembly *code, struct range span)
{
	auto_with(disassembly_free) struct disassembly neighbours = {.binary = code->binary};

	/* What is decoded already need not be decoded again. */
	vec_for_each(part, &code->parts)
		vec_push(&neighbours.parts, (struct code_part){.range = part->range});
	return !disassembly_add_neighbours(&neighbours, span) || is_entered_from(&neighbours, span);
}

bool is_entered_between(const struct disassembly *code, uint64_t first, uint64_t last)
{
	struct range span = {first + 1, last + 1};

	return is_entered_from(code, span) || is_entered_from_nearby(code, span) ||
	       is_entered_from_afar(code->binary, span);
}
