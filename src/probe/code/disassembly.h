/* A file's functions as instructions, what can jump to them, and the sites that probes go on. */
#pragma once

#include "actions.h"
#include "arch/instruction.h"
#include "elf/binary.h"

/* How many instructions a probe may move past to save a single-step. */
#define MAX_SKIPPED 12
/* Searches of a whole file read so much at a time. */
#define SCAN_CHUNK_BYTES (1 << 18)

struct code_part {
	struct range range;
	size_t first; /* of its instructions */
	size_t count;
};

/* A function and the parts of others that it jumps to, each decoded from its start. */
struct disassembly {
	struct binary *binary;
	VEC(struct code_part) parts;
	struct instructions instructions; /* in order within each part */
};

/* False, with nothing added, unless every byte is part of an instruction. */
bool disassembly_add(struct disassembly *code, struct range range);
void disassembly_free(struct disassembly *code);
const struct instruction *disassembly_at(const struct disassembly *code, uint64_t address);
bool disassembly_holds(const struct disassembly *code, uint64_t address);
/* disassembly_at(), once the function around ADDRESS is added. Earlier results may then be stale.
 */
const struct instruction *disassembly_reach(struct disassembly *code, uint64_t address);
/* Adds the functions from which a short jump could reach SPAN. False if one cannot be decoded. */
bool disassembly_add_neighbours(struct disassembly *code, struct range span);

/* Whether anything in the file may jump to an address after FIRST, up to and including LAST. */
bool is_entered_between(const struct disassembly *code, uint64_t first, uint64_t last);
/* Whether the unwind table says that the return address is not on top of the stack there. */
bool has_frame_at(struct binary *binary, uint64_t address);
enum probing probing_at(const struct binary *binary, uint64_t address);
/* The same at the START of a function. */
enum probing probing_at_entry(struct binary *binary, uint64_t start);

/* An instruction to probe, and what a hit there means. */
struct code_site {
	uint64_t address;
	enum pg_point point;
	int32_t frame_offset; /* SP there, plus this, is SP at the call's entry */
	uint8_t guard;	      /* see PG_GUARDED; or 0 */
	bool single_stepped;
	bool is_join; /* a return site that other paths of the caller lead to as well */
};

struct code_sites {
	VEC(struct code_site) all;
};

static inline void code_sites_free(struct code_sites *sites)
{
	vec_free(&sites->all);
}

static inline bool is_direct_jump(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

/* A nop may be a USDT site, which cannot share its address with a probe of another kind. */
static inline bool is_cheap_site(const struct disassembly *code,
				 const struct instruction *instruction)
{
	return instruction->probing == PROBING_EMULATED &&
	       !(instruction->is_plain && binary_has_section(code->binary, ".note.stapsdt"));
}

static inline struct code_site site_on(const struct instruction *instruction, enum pg_point point)
{
	return (struct code_site){.address = instruction->address,
				  .point = point,
				  .single_stepped = instruction->probing == PROBING_STEPPED};
}

static inline bool can_guard(const struct instruction *branch)
{
	return branch->probing == PROBING_EMULATED && branch->condition >= 0;
}

/* Lets a site on BRANCH fire only when it is taken, or only when it is not. */
static inline uint8_t guard_of(const struct instruction *branch, bool taken)
{
	return branch->flow == FLOW_BRANCH ? PG_GUARDED | (branch->condition ^ !taken) : 0;
}
