#include "arch/elf.h"

#include <sys/auxv.h>

#include "arch/arm64/arm64.h"

#define BTI_C 0xd503245f
/* The guarded control stack, in the auxiliary vector and in a file's properties. */
#define CAPABILITY_GCS (1ULL << 32)
#define PROPERTY_GCS (1U << 2)

bool arch_is_landing_pad(const uint8_t code[LANDING_PAD_BYTES])
{
	return a64_word(code) == BTI_C;
}

/* Landing pads and signatures make entries longer. Each ends with its jump, and any padding. */
size_t arch_plt_entry_size(const uint8_t *code, size_t size, size_t declared)
{
	bool has_jumped = false;
	size_t at = 0;

	(void)declared;
	for (; at + INSTRUCTION_BYTES <= size; at += INSTRUCTION_BYTES) {
		if (has_jumped && a64_word(code + at) != NOP)
			break;
		has_jumped |= a64_decode(a64_word(code + at)).kind == A64_BR;
	}
	return at ?: INSTRUCTION_BYTES;
}

uint64_t arch_plt_slot(const uint8_t *code, size_t size, uint64_t address)
{
	const size_t at = arch_is_landing_pad(code) ? LANDING_PAD_BYTES : 0;

	if (at + REFERENCE_BYTES > size)
		return 0;
	return a64_plt_slot(a64_word(code + at), a64_word(code + at + INSTRUCTION_BYTES),
			    address + at);
}

uint64_t arch_plt_entry(uint64_t end)
{
	return end - INSTRUCTION_BYTES;
}

bool arch_may_use_shadow_stack(const uint8_t *notes, size_t size)
{
	static const uint32_t property[] = {GNU_PROPERTY_AARCH64_FEATURE_1_AND, sizeof(uint32_t)};
	const uint8_t *found = memmem(notes, size - 1, property, sizeof(property));

	return found && found[sizeof(property)] & PROPERTY_GCS &&
	       getauxval(AT_HWCAP) & CAPABILITY_GCS;
}
