/* What the files of this folder share: the fields and classes of A64 instructions. */
#pragma once

#include <string.h>

#include "arch/instruction.h"
#include "arch/text.h"

#define INSTRUCTION_BYTES 4
/* In a register's field, 31 is SP for some instructions and zero for the rest. */
#define ZERO_REGISTER 31
#define NOP 0xd503201f

static inline uint32_t a64_word(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline uint32_t a64_field(uint32_t word, unsigned int lowest, unsigned int count)
{
	return word >> lowest & ((1U << count) - 1);
}

static inline int64_t a64_signed(uint32_t word, unsigned int lowest, unsigned int count)
{
	return (int32_t)(word << (32 - lowest - count)) >> (32 - count);
}

/* The registers, by the manual's names: Rd or Rt, Rn, Rt2 and Rm. */
static inline int a64_rd(uint32_t word)
{
	return (int)a64_field(word, 0, 5);
}

static inline int a64_rn(uint32_t word)
{
	return (int)a64_field(word, 5, 5);
}

static inline int a64_rt2(uint32_t word)
{
	return (int)a64_field(word, 10, 5);
}

static inline int a64_rm(uint32_t word)
{
	return (int)a64_field(word, 16, 5);
}

enum a64_kind {
	A64_UNKNOWN, /* among the branches, so it may be one */
	A64_TRAP,    /* brk, hlt, udf, or a reserved encoding */
	A64_B,
	A64_BL,
	A64_B_COND,
	A64_BC_COND,
	A64_CBZ, /* or cbnz */
	A64_TBZ, /* or tbnz */
	A64_BR,	 /* these three with or without authentication */
	A64_BLR,
	A64_RET,
	A64_SVC,
	A64_HINT,
	A64_SYSTEM,
	A64_ADR,
	A64_ADRP,
	A64_ADD_IMMEDIATE, /* or sub */
	A64_MOV,	   /* of a whole register */
	A64_ADD_REGISTER,
	A64_COMPARE_IF, /* ccmp and ccmn */
	A64_ARITHMETIC, /* any other work on general registers */
	A64_LITERAL,	/* a load from near the instruction */
	A64_EXCLUSIVE,	/* ldxr, stxr and their pairs */
	A64_PAIR,
	A64_SINGLE, /* a load or a store at an immediate offset */
	A64_INDEXED,
	A64_MEMORY_OTHER,
	A64_VECTOR,
	A64_SCALABLE, /* SVE and SME */
};

struct a64_instruction {
	uint32_t word;
	enum a64_kind kind;
};

struct a64_instruction a64_decode(uint32_t word);
/* Whether JUMP, with BEFORE just before it, looks like one through a table of cases. */
bool a64_is_switch(struct a64_instruction before, struct a64_instruction jump);
/* Of a direct call, jump or branch, of adr, or the page of adrp; else 0. */
uint64_t a64_target(struct a64_instruction instruction, uint64_t address);
/* A bit for each general register that it may write. */
uint32_t a64_clobbers(struct a64_instruction instruction);
/* What an A64_ADD_IMMEDIATE adds. */
int64_t a64_addend(uint32_t word);

/* What an A64_PAIR or an A64_SINGLE does. */
struct a64_access {
	int64_t offset;	   /* from Rn to the memory */
	int64_t writeback; /* what it adds to Rn */
	bool loads;
	bool is_vector;
	bool is_whole; /* of general registers, all 64 bits */
};

struct a64_access a64_access_of(struct a64_instruction instruction);
/* The GOT slot that ADRP, at ADDRESS, and the instruction after it load for a PLT entry; or 0. */
uint64_t a64_plt_slot(uint32_t adrp, uint32_t next, uint64_t address);
enum probing a64_probing(struct a64_instruction instruction, bool has_shadow_stack);

struct a64_instruction a64_instruction_at(struct text *text, uint64_t address);
/* Where x29 and x30 were restored, a few instructions and no jump before ADDRESS; or 0. */
uint64_t a64_record_popped_at(struct text *text, uint64_t address);
