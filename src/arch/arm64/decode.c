#include "arch/arm64/arm64.h"

/* The architecture promises progress only to an exclusive pair that is this near. */
#define MAX_EXCLUSIVE_INSTRUCTIONS 32
#define ALWAYS 14

static enum flow flow_of(struct a64_instruction instruction)
{
	const uint32_t word = instruction.word;

	switch (instruction.kind) {
	case A64_B:
		return FLOW_JUMP;
	case A64_B_COND:
	case A64_BC_COND:
		return a64_field(word, 0, 4) >= ALWAYS ? FLOW_JUMP : FLOW_BRANCH;
	case A64_CBZ:
	case A64_TBZ:
		return FLOW_BRANCH;
	case A64_BL:
	case A64_BLR:
		return FLOW_CALL;
	case A64_BR:
		return FLOW_INDIRECT;
	case A64_RET: /* retaa names no register */
		return a64_rn(word) >= REGISTER_LINK ? FLOW_RETURN : FLOW_INDIRECT;
	case A64_TRAP:
		return FLOW_STOP;
	default:
		return FLOW_ON;
	}
}

/* A call is known by SP and by the link register, so what writes those is never plain. */
static void describe_effects(struct a64_instruction instruction, struct instruction *out)
{
	const uint32_t word = instruction.word;
	const enum a64_kind kind = instruction.kind;
	const bool computes = kind >= A64_ADR && kind <= A64_ARITHMETIC;
	const bool does_nothing = word == NOP || (word & ~0xc0U) == 0xd503241f; /* or bti */

	out->is_padding = word == NOP || !word;
	out->is_plain = (computes || does_nothing) && !(out->clobbers >> REGISTER_LINK);
	out->stores = kind >= A64_EXCLUSIVE && kind != A64_VECTOR;
	if (computes && out->clobbers)
		out->written = a64_rd(word);
	if (kind == A64_MOV && out->clobbers && a64_rm(word) != ZERO_REGISTER)
		out->copied = a64_rm(word);
}

static struct instruction describe(struct a64_instruction instruction,
				   struct a64_instruction previous, uint64_t address)
{
	const uint32_t word = instruction.word;
	const enum a64_kind kind = instruction.kind;
	struct instruction out = {
		.address = address,
		.target = kind == A64_ADRP ? 0 : a64_target(instruction, address),
		.flow = flow_of(instruction),
		.size = INSTRUCTION_BYTES,
		.condition = (int8_t)(kind == A64_B_COND ? (int)a64_field(word, 0, 4) : -1),
		.is_switch = a64_is_switch(previous, instruction),
		.clobbers = a64_clobbers(instruction),
		.written = NO_REGISTER,
		.copied = NO_REGISTER,
	};

	describe_effects(instruction, &out);
	return out;
}

/*
 * An indirect call leaves a mark in PSTATE, which the next instruction clears, but not if it is
 * emulated. A jump through a register that carries it into a file with BTI raises SIGILL there.
 */
static bool may_carry_mark(const struct machine_code *code, enum a64_kind kind, uint64_t address)
{
	if (!code->is_entry || kind < A64_BR || kind > A64_RET)
		return false;

	const struct a64_instruction first = a64_decode(a64_word(code->bytes));

	return address == code->address || (a64_probing(first, false) == PROBING_EMULATED &&
					    (address == code->address + INSTRUCTION_BYTES ||
					     address == a64_target(first, code->address)));
}

static enum probing probing_within(const struct machine_code *code,
				   struct a64_instruction instruction, uint64_t address)
{
	return may_carry_mark(code, instruction.kind, address)
		       ? PROBING_UNSAFE
		       : a64_probing(instruction, code->has_shadow_stack);
}

bool arch_decode(const struct machine_code *code, struct instructions *instructions)
{
	struct a64_instruction previous = a64_decode(NOP);
	unsigned int exclusive_left = 0;
	size_t done = 0;

	for (; done + INSTRUCTION_BYTES <= code->size; done += INSTRUCTION_BYTES) {
		const struct a64_instruction current = a64_decode(a64_word(code->bytes + done));
		struct instruction described = describe(current, previous, code->address + done);

		if (current.kind == A64_UNKNOWN)
			break;
		/* A trap between an exclusive load and its store makes the store fail for ever. */
		if (!exclusive_left)
			described.probing = probing_within(code, current, described.address);
		if (current.kind == A64_EXCLUSIVE)
			exclusive_left =
				a64_field(current.word, 22, 1) ? MAX_EXCLUSIVE_INSTRUCTIONS : 0;
		else if (exclusive_left)
			exclusive_left--;
		vec_push(instructions, described);
		previous = current;
	}
	return done == code->size && code->address % INSTRUCTION_BYTES == 0;
}

enum probing arch_probing(const struct machine_code *code)
{
	if (code->size < INSTRUCTION_BYTES || code->address % INSTRUCTION_BYTES)
		return PROBING_UNSAFE;
	return probing_within(code, a64_decode(a64_word(code->bytes)), code->address);
}
