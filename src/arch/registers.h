/* Registers: where the kernel keeps them, what calls pass in them, and how assembly names them. */
#pragma once

#include <stdint.h>

#include "abi.h"
#include "arch/machine.h"

#define SYSCALL_ARGUMENTS 6

extern const int arch_arguments[REGISTER_ARGUMENTS];
extern const int arch_syscall_arguments[SYSCALL_ARGUMENTS];
extern const int arch_go_arguments[GO_REGISTER_ARGUMENTS];

/* The value of perf_event_attr.sample_regs_user. */
uint64_t sampled_registers(void);
void registers_from_sample(const uint64_t sampled[REGISTER_COUNT], uint64_t out[REGISTER_COUNT]);
void registers_from_pt_regs(const __u64 *pt_regs, uint64_t out[REGISTER_COUNT]);
/* Where pt_regs has a register. */
uint16_t register_offset(int number);
/* Which argument of a call is in the register at this offset of pt_regs, or -1. */
int argument_in_register(unsigned int offset);

/* The instruction that an operand belongs to, and the symbols that it can name. */
struct operand_scope {
	uint64_t address;
	/* Returns 0 or a negative errno. */
	int (*find_symbol)(const struct operand_scope *scope, const char *name, uint64_t *address);
	void *context;
};

/*
 * Completes OPERAND, whose size and sign are set, from TEXT in assembly. Fails with -EINVAL for a
 * form that BPF cannot read, or as find_symbol() did.
 */
int arch_parse_operand(const struct operand_scope *scope, const char *text,
		       struct pg_operand *operand);
