/*
 * Where a function's entry is probed. The probe moves on from an instruction that the kernel would
 * run wrongly or single-step, as long as it provably fires for the same calls, with the same
 * values.
 */
#pragma once

#include "probe/code/disassembly.h"
#include "probe/functions.h"

/* Where to catch a call. A zeroed one describes a C function's first instruction. */
struct entry_site {
	struct code_site site; /* with address 0 if there is no safe place */
	bool is_go;
	/* For a register that was overwritten on the way: 1 + the one that has its first value. */
	uint8_t moved_to[GENERAL_REGISTERS];
};

/*
 * The first instruction, or a later one that is safe or cheaper to probe, and provably equivalent.
 * Bit N of ARGUMENTS says that argN must be readable there.
 */
struct entry_site entry_find(struct binary *binary, const struct function *function,
			     unsigned int arguments);
/*
 * The instruction WITHIN bytes into the function, or else a safe one after it that fires as often
 * and finds the same general registers; or 0.
 */
uint64_t find_same_state(struct binary *binary, const struct function *function, uint64_t within);
/* The first safe instruction from ADDRESS on, if only padding comes before it; or 0. */
uint64_t skip_padding(struct binary *binary, uint64_t address);
