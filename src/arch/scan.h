/* Searches of code by its bytes. They decode nothing, so they are quick, and can find too much. */
#pragma once

#include "arch/instruction.h"

/* Bytes that may be an instruction's distance to some address. */
struct reference {
	uint64_t end; /* of the instruction */
	enum {
		REFERENCE_OTHER,
		REFERENCE_TRANSFER, /* a direct call, jump or branch */
		REFERENCE_CALL_THROUGH,
		REFERENCE_JUMP_THROUGH,
	} kind;
};

struct references {
	VEC(struct reference) relative;
	bool has_constant; /* the address itself seems to be an operand */
	bool is_stored; /* for the caller to set: the file holds the address, not only its distance
			 */
};

/* Adds those to ADDRESS, until there are LIMIT. */
void arch_find_references(const struct machine_code *code, uint64_t address, size_t limit,
			  struct references *references);
/* MARKS has a bit for each of COUNT addresses from FIRST on. Sets those of long jumps' targets. */
void arch_mark_far_targets(const struct machine_code *code, uint64_t first, uint64_t count,
			   uint8_t *marks);
/* What CODE, which is at ADDRESS, would call or take the address of; or 0. */
uint64_t arch_code_reference(const uint8_t code[CODE_REFERENCE_BYTES], uint64_t address);
