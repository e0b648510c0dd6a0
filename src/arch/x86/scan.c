#include "arch/scan.h"

#include <string.h>

#define OPCODE_BYTES (REFERENCE_BYTES - sizeof(int32_t))

static int32_t word_at(const uint8_t *bytes)
{
	int32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static struct reference reference_of(const uint8_t opcode[OPCODE_BYTES], uint64_t end)
{
	if (opcode[1] == 0xe8 || opcode[1] == 0xe9 || (opcode[0] == 0x0f && opcode[1] >> 4 == 8))
		return (struct reference){end, REFERENCE_TRANSFER};
	if (opcode[0] == 0xff && opcode[1] == 0x15)
		return (struct reference){end, REFERENCE_CALL_THROUGH};
	if (opcode[0] == 0xff && opcode[1] == 0x25)
		return (struct reference){end, REFERENCE_JUMP_THROUGH};
	return (struct reference){end, REFERENCE_OTHER};
}

void arch_find_references(const struct machine_code *code, uint64_t address, size_t limit,
			  struct references *references)
{
	const struct machine_code own = *code;

	for (size_t at = 0; at + REFERENCE_BYTES <= own.size; at++) {
		const uint64_t end = own.address + at + REFERENCE_BYTES;
		const int32_t word = word_at(own.bytes + at + OPCODE_BYTES);

		if ((uint64_t)word == address)
			references->has_constant = true;
		if (end + word == address && references->relative.count < limit)
			vec_push(&references->relative, reference_of(own.bytes + at, end));
	}
}

void arch_mark_far_targets(const struct machine_code *code, uint64_t first, uint64_t count,
			   uint8_t *marks)
{
	static const uint8_t opcodes[] = {0xe8, 0xe9, 0x0f};
	const uint8_t *end = code->bytes + code->size;

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		const ptrdiff_t length = opcodes[i] == 0x0f ? 6 : 5;

		for (const uint8_t *at = code->bytes; (at = memchr(at, opcodes[i], end - at));
		     at++) {
			if (length > end - at || (length == 6 && (at[1] & 0xf0) != 0x80))
				continue;

			const uint64_t index = code->address + (at - code->bytes) + length +
					       word_at(at + length - sizeof(int32_t)) - first;

			if (index < count)
				marks[index / 8] |= 1U << index % 8;
		}
	}
}

uint64_t arch_code_reference(const uint8_t code[CODE_REFERENCE_BYTES], uint64_t address)
{
	const bool is_call = code[0] == 0xe8;
	const bool is_lea = (code[0] & 0xfb) == 0x48 && code[1] == 0x8d && (code[2] & 0xc7) == 5;
	const size_t length = is_call ? 5 : CODE_REFERENCE_BYTES;
	const int32_t distance = is_call || is_lea ? word_at(code + length - sizeof(distance)) : 0;

	return distance ? address + length + distance : 0;
}
