/* x86-64 registers and decoded instructions, for the x86_*.c files alone. */
#pragma once

#include "probe/arch.h"

// clang-format off
enum x86_register {
	AX, CX, DX, BX, SP, BP, SI, DI, R8, R9, R10, R11, R12, R13, R14, R15, IP, FLAGS, NO_REGISTER,
};
// clang-format on

#define REGISTER_ARGUMENTS 6
#define MAX_FUNCTION_SIZE (4 << 20)
/* How many instructions a probe may move past to save a single-step. */
#define MAX_SKIPPED 12
#define SHORT_JUMP_REACH 130

extern const enum x86_register x86_arguments[REGISTER_ARGUMENTS];

/* From any of its names, such as "eax". SIZE gets the bytes that the name covers. */
enum x86_register x86_register_named(const char *name, unsigned int *size);
struct pg_operand x86_register_operand(enum x86_register which);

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
	uint64_t target; /* of a direct call, jump or branch, or else an address that it loads; or 0
			  */
	uint8_t size;
	enum flow flow;
	enum probing probing;
	int8_t condition; /* of a branch, as the opcode encodes it; -1 if it tests no flags */
	bool is_switch;	  /* an indirect jump that looks like one through a table of cases */
	bool is_padding;
	uint16_t clobbers; /* a bit for each register that it may write */
	/* It is brief, and all that it changes is flags, vector registers and what follows. */
	bool is_plain;
	bool stores;
	enum x86_register written;
	enum x86_register copied; /* WRITTEN becomes the whole of this one */
	int32_t popped;		  /* what it adds to SP */
};

struct part {
	struct range range;
	size_t first; /* of its instructions */
	size_t count;
};

/* A function and the parts of others that it jumps to, each decoded from its start. */
struct code {
	struct binary *binary;
	VEC(struct part) parts;
	VEC(struct instruction) instructions; /* in order within each part */
};

/* False, with nothing added, unless every byte is part of an instruction. */
bool code_add(struct code *code, struct range range);
void code_clear(struct code *code);
const struct instruction *code_at(const struct code *code, uint64_t address);
bool code_holds(const struct code *code, uint64_t address);
/* code_at(), once the function around ADDRESS is added. Earlier results may then be stale. */
const struct instruction *code_reach(struct code *code, uint64_t address);
/* Adds the functions from which a short jump could reach SPAN. False if one cannot be decoded. */
bool code_add_neighbours(struct code *code, struct range span);

/* Whether anything in the file may jump to an address after FIRST, up to and including LAST. */
bool code_is_entered_between(const struct code *code, uint64_t first, uint64_t last);
/* Whether the unwind table says that the return address is not on top of the stack there. */
bool x86_has_frame_at(struct binary *binary, uint64_t address);
bool x86_has_frame_pointer_at(struct binary *binary, uint64_t address);

/* What the kernel would make of a probe on the instruction in BYTES. */
enum probing x86_probing(const struct binary *binary, const uint8_t *bytes, size_t size);

static inline bool is_direct_jump(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

/* A nop may be a USDT site, which cannot share its address with a probe of another kind. */
static inline bool is_cheap_site(const struct code *code, const struct instruction *instruction)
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

/* Lets a site on BRANCH fire only when it is taken, or only when it is not. */
static inline uint8_t guard_of(const struct instruction *branch, bool taken)
{
	return branch->flow == FLOW_BRANCH ? PG_GUARDED | (branch->condition ^ !taken) : 0;
}
