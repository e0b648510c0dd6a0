/* What else in a file can reach an instruction, and with what on the stack. */
#include <dwarf.h>
#include <string.h>
#include <sys/param.h>

#include "probe/x86.h"

#define MAX_CODE_SIZE (512 << 20)
#define CHUNK_SIZE (1 << 18)
#define DWARF_FP 6
#define DWARF_SP 7

/* How the frame's address is found. False if the unwind table does not say. */
static bool read_frame_rule(struct binary *binary, uint64_t address, Dwarf_Op *first)
{
	auto_free Dwarf_Frame *frame = NULL;
	Dwarf_Op *rule;
	size_t length;

	binary_load_frames(binary);
	if (!binary->cfi || dwarf_cfi_addrframe(binary->cfi, address, &frame) ||
	    dwarf_frame_cfa(frame, &rule, &length) || !length)
		return false;
	*first = length == 1 && rule->atom == DW_OP_bregx ? *rule : (Dwarf_Op){};
	return true;
}

bool x86_has_frame_at(struct binary *binary, uint64_t address)
{
	Dwarf_Op rule;

	return read_frame_rule(binary, address, &rule) &&
	       (rule.number != DWARF_SP || rule.number2 != 8);
}

bool x86_has_frame_pointer_at(struct binary *binary, uint64_t address)
{
	Dwarf_Op rule;

	return read_frame_rule(binary, address, &rule) && rule.number == DWARF_FP;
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

/* Marks the target of whatever could be a call, jump or branch with 32 bits of distance. */
static void mark_far_targets(uint8_t *marks, struct range extent, const uint8_t *bytes, size_t size,
			     uint64_t address)
{
	static const uint8_t opcodes[] = {0xe8, 0xe9, 0x0f};

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		size_t length = opcodes[i] == 0x0f ? 6 : 5;

		for (const uint8_t *at = bytes; (at = memchr(at, opcodes[i], bytes + size - at));
		     at++) {
			int32_t distance;

			if (length > (size_t)(bytes + size - at) ||
			    (length == 6 && (at[1] & 0xf0) != 0x80))
				continue;
			memcpy(&distance, at + length - sizeof(distance), sizeof(distance));

			uint64_t target = address + (at - bytes) + length + distance;

			if (range_holds(extent, target))
				marks[(target - extent.start) / 8] |=
					1U << (target - extent.start) % 8;
		}
	}
}

/* Scans bytes without decoding them, which is quick, and can only find too many. */
static uint8_t *find_far_targets(const struct binary *binary, struct range extent)
{
	if (extent.end - extent.start > MAX_CODE_SIZE)
		return NULL;

	auto_free uint8_t *marks = xcalloc((extent.end - extent.start) / 8 + 1, 1);
	auto_free uint8_t *chunk = xmalloc(CHUNK_SIZE + 8);

	vec_for_each(segment, &binary->segments) {
		for (uint64_t at = 0; segment->p_flags & PF_X && at < segment->p_filesz;
		     at += CHUNK_SIZE) {
			size_t size = MIN(CHUNK_SIZE + 8, segment->p_filesz - at);

			if (!binary_read(binary, segment->p_vaddr + at, chunk, size))
				return NULL;
			mark_far_targets(marks, extent, chunk, size, segment->p_vaddr + at);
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
static bool is_entered_from(const struct code *code, struct range span)
{
	vec_for_each(instruction, &code->instructions)
		if (range_holds(span, instruction->target))
			return true;
	return false;
}

bool code_add_neighbours(struct code *code, struct range span)
{
	for (uint64_t at = span.start - MIN(span.start, SHORT_JUMP_REACH);
	     at < span.end + SHORT_JUMP_REACH; at++) {
		if (code_holds(code, at) || !binary_offset(code->binary, at, PF_X))
			continue;

		struct range function = binary_function_at(code->binary, at);

		if (function.end && !code_add(code, function))
			return false;
	}
	return true;
}

/* Assembly functions share code with their neighbours, by short jumps. */
static bool is_entered_from_nearby(const struct code *code, struct range span)
{
	auto_with(code_clear) struct code neighbours = {.binary = code->binary};

	/* What is decoded already need not be decoded again. */
	vec_for_each(part, &code->parts)
		vec_push(&neighbours.parts, (struct part){.range = part->range});
	return !code_add_neighbours(&neighbours, span) || is_entered_from(&neighbours, span);
}

bool code_is_entered_between(const struct code *code, uint64_t first, uint64_t last)
{
	struct range span = {first + 1, last + 1};

	return is_entered_from(code, span) || is_entered_from_nearby(code, span) ||
	       is_entered_from_afar(code->binary, span);
}
