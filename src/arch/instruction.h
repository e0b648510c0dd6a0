/* Decoded instructions, reduced to what placing a probe needs to know of any machine's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "arch/machine.h"
#include "base/vec.h"

/* What the kernel does with an instruction that has a probe on it. */
enum probing {
	PROBING_UNSAFE, /* it runs it wrongly or refuses, or may */
	PROBING_STEPPED,
	PROBING_EMULATED,
};

enum flow {
	FLOW_ON,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH,
	FLOW_INDIRECT, /* a jump */
	FLOW_RETURN,
	FLOW_STOP,
};

struct instruction {
	uint64_t address;
	uint64_t target; /* of a direct call, jump or branch, or an address that it loads; or 0 */
	uint64_t table;	 /* of addresses, that an indirect jump goes through; or 0 */
	enum flow flow;
	enum probing probing;
	uint8_t size;
	/* The machine's code for what a branch tests, whose lowest bit negates; -1 if not flags. */
	int8_t condition;
	bool is_switch; /* an indirect jump that looks like one through a table of cases */
	bool is_padding;
	bool has_optional_prefix; /* a jump may skip its first byte */
	uint32_t clobbers;	  /* a bit for each general register that it may write */
	/* It is brief, and all that it changes is flags, vector registers and what follows. */
	bool is_plain;
	bool uses_frame; /* so it is plain only where the frame pointer is one */
	bool stores;
	int written;	/* a general register, or NO_REGISTER */
	int copied;	/* likewise: WRITTEN becomes the whole of this one */
	int32_t popped; /* what it adds to SP */
};

struct instructions {
	VEC(struct instruction);
};

struct machine_code {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
	bool has_shadow_stack; /* see arch_may_use_shadow_stack() */
	bool is_entry;	       /* code in another file may call its start through a pointer */
};

/*
 * Appends CODE's instructions, as far as it can, and returns whether every byte is part of one.
 * MAX_INSTRUCTION_BYTES of zeros must follow the code.
 */
bool arch_decode(const struct machine_code *code, struct instructions *instructions);
/* Of CODE's first instruction. */
enum probing arch_probing(const struct machine_code *code);
