/*
 * The instructions that the kernel is known to run correctly under a probe, from its decoder in
 * arch/arm64/kernel/probes/decode-insn.c. That steps whatever it does not know, wherever it leads.
 */
#include "arch/arm64/arm64.h"

#define AUTHENTICATES 0x800

/* nop, the landing pads, and those that sign a pointer. One that authenticates is refused. */
static bool is_steppable_hint(uint32_t word)
{
	const uint64_t steppable = 1ULL << 0 | 1ULL << 7 | 1ULL << 8 | 1ULL << 10 | 0xfULL << 24 |
				   1ULL << 32 | 1ULL << 34 | 1ULL << 36 | 1ULL << 38;
	const uint32_t number = a64_field(word, 5, 7);

	return number < 64 && steppable >> number & 1;
}

/* An emulated call or return leaves a shadow stack as it was, and the next return faults. */
enum probing a64_probing(struct a64_instruction instruction, bool has_shadow_stack)
{
	const uint32_t word = instruction.word;

	switch (instruction.kind) {
	case A64_B:
	case A64_B_COND:
	case A64_CBZ:
	case A64_TBZ:
	case A64_ADR:
	case A64_ADRP:
		return PROBING_EMULATED;
	case A64_BL:
		return has_shadow_stack ? PROBING_UNSAFE : PROBING_EMULATED;
	case A64_BR:
		return word & AUTHENTICATES ? PROBING_UNSAFE : PROBING_EMULATED;
	case A64_BLR:
	case A64_RET:
		return word & AUTHENTICATES || has_shadow_stack ? PROBING_UNSAFE : PROBING_EMULATED;
	case A64_HINT:
		return is_steppable_hint(word) ? PROBING_STEPPED : PROBING_UNSAFE;
	case A64_SYSTEM: /* only a read of the thread pointer */
		return (word & ~31U) == 0xd53bd040 ? PROBING_STEPPED : PROBING_UNSAFE;
	case A64_ADD_IMMEDIATE ... A64_ARITHMETIC:
	case A64_PAIR:
	case A64_SINGLE:
	case A64_INDEXED:
	case A64_VECTOR:
		return PROBING_STEPPED;
	/* Before 6.12, an emulated load of a literal reads user memory unguarded, and can oops. */
	default:
		return PROBING_UNSAFE;
	}
}
