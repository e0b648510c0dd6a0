#include "arch/registers.h"

#include <string.h>

/* The word of pt_regs that keeps a system call's first argument when its result is in x0. */
#define ORIGINAL_X0 34

const int arch_arguments[REGISTER_ARGUMENTS] = {0, 1, 2, 3, 4, 5, 6, 7};
const int arch_syscall_arguments[SYSCALL_ARGUMENTS] = {ORIGINAL_X0, 1, 2, 3, 4, 5};
const int arch_go_arguments[GO_REGISTER_ARGUMENTS] = {0, 1, 2,	3,  4,	5,  6,	7,
						      8, 9, 10, 11, 12, 13, 14, 15};

uint64_t sampled_registers(void)
{
	return (1ULL << REGISTER_COUNT) - 1;
}

void registers_from_sample(const uint64_t sampled[REGISTER_COUNT], uint64_t out[REGISTER_COUNT])
{
	memcpy(out, sampled, REGISTER_COUNT * sizeof(*out));
}

void registers_from_pt_regs(const __u64 *pt_regs, uint64_t out[REGISTER_COUNT])
{
	memcpy(out, pt_regs, REGISTER_COUNT * sizeof(*out));
}

uint16_t register_offset(int number)
{
	return number * WORD_BYTES;
}

int argument_in_register(unsigned int offset)
{
	return offset < REGISTER_ARGUMENTS * WORD_BYTES && offset % WORD_BYTES == 0
		       ? (int)(offset / WORD_BYTES)
		       : -1;
}
