/*
 * The ways out of a function, and of those that it jumps to. Where the kernel single-steps a return
 * instruction, its probe moves back to an emulated one wherever that provably leads to it.
 */
#pragma once

#include "probe/code/disassembly.h"
#include "probe/functions.h"

struct exits {
	struct code_sites sites;
	bool leaves; /* a call may also end elsewhere, as after a jump through a pointer */
	bool calls;
	bool comes_back;   /* by tail calls, one call may pass its start again */
	uint32_t clobbers; /* see exits_keep_arguments() */
};

/* With NEED_VALUE, only places where the return value is in its register. ENTRY may be 0. */
struct exits exits_find(struct binary *binary, const struct function *function, uint64_t entry,
			bool need_value);
/* Whether those ARGUMENTS are still in their registers at every exit. */
bool exits_keep_arguments(const struct exits *exits, unsigned int arguments);
