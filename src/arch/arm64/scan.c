#include "arch/scan.h"

#include "arch/arm64/arm64.h"
#include "arch/elf.h"

static size_t first_aligned(const struct machine_code *code)
{
	return -code->address % INSTRUCTION_BYTES;
}

/* The adrp that goes with it can be anywhere before, so this is enough to suspect it. */
static bool may_complete_address(uint32_t word, uint64_t address)
{
	return (word & 0xffc00000) == 0x91000000 && a64_rn(word) != REGISTER_SP &&
	       (uint64_t)a64_addend(word) == address % PAGE_BYTES;
}

/* Branches and adr. It spares nearly every word the search for its kind. */
static uint64_t target_of(uint32_t word, uint64_t address)
{
	return (word & 0x1c000000) == 0x14000000 || (word & 0x9f000000) == 0x10000000
		       ? a64_target(a64_decode(word), address)
		       : 0;
}

void arch_find_references(const struct machine_code *code, uint64_t address, size_t limit,
			  struct references *references)
{
	bool is_suspected = false;

	for (size_t at = first_aligned(code);
	     at + REFERENCE_BYTES <= code->size && references->relative.count < limit;
	     at += INSTRUCTION_BYTES) {
		const uint8_t *bytes = code->bytes + at;
		const uint32_t word = a64_word(bytes);
		const uint64_t here = code->address + at;
		struct reference found = {here + INSTRUCTION_BYTES, REFERENCE_OTHER};

		if (target_of(word, here) == address) {
			found.kind = a64_decode(word).kind == A64_ADR ? REFERENCE_OTHER
								      : REFERENCE_TRANSFER;
		} else if (a64_plt_slot(word, a64_word(bytes + INSTRUCTION_BYTES), here) ==
			   address) {
			/* It ends with the entry's first instruction. */
			found.kind = REFERENCE_JUMP_THROUGH;
			if (at >= LANDING_PAD_BYTES &&
			    arch_is_landing_pad(bytes - LANDING_PAD_BYTES))
				found.end = here;
		} else if (!is_suspected && may_complete_address(word, address)) {
			is_suspected = true;
		} else {
			continue;
		}
		vec_push(&references->relative, found);
	}
}

void arch_mark_far_targets(const struct machine_code *code, uint64_t first, uint64_t count,
			   uint8_t *marks)
{
	for (size_t at = first_aligned(code); at + INSTRUCTION_BYTES <= code->size;
	     at += INSTRUCTION_BYTES) {
		const uint64_t target = target_of(a64_word(code->bytes + at), code->address + at);

		if (target && target - first < count)
			marks[(target - first) / 8] |= 1U << (target - first) % 8;
	}
}

uint64_t arch_code_reference(const uint8_t code[CODE_REFERENCE_BYTES], uint64_t address)
{
	if (address % INSTRUCTION_BYTES)
		return 0;

	const struct a64_instruction first = a64_decode(a64_word(code));
	const uint32_t next = a64_word(code + INSTRUCTION_BYTES);

	if (first.kind == A64_ADRP && a64_decode(next).kind == A64_ADD_IMMEDIATE &&
	    a64_rn(next) == a64_rd(first.word))
		return a64_target(first, address) + a64_addend(next);
	return first.kind == A64_BL ? a64_target(first, address) : 0;
}
