#include "arch/x86/registers.h"

#include <asm/perf_regs.h>
#include <sys/reg.h>

#include "base/memory.h"

/* In DWARF order. */
static const struct {
	int perf_bit;
	int pt_regs_word;
} registers[REGISTER_COUNT] = {
	{PERF_REG_X86_AX, RAX},	 {PERF_REG_X86_DX, RDX},  {PERF_REG_X86_CX, RCX},
	{PERF_REG_X86_BX, RBX},	 {PERF_REG_X86_SI, RSI},  {PERF_REG_X86_DI, RDI},
	{PERF_REG_X86_BP, RBP},	 {PERF_REG_X86_SP, RSP},  {PERF_REG_X86_R8, R8},
	{PERF_REG_X86_R9, R9},	 {PERF_REG_X86_R10, R10}, {PERF_REG_X86_R11, R11},
	{PERF_REG_X86_R12, R12}, {PERF_REG_X86_R13, R13}, {PERF_REG_X86_R14, R14},
	{PERF_REG_X86_R15, R15}, {PERF_REG_X86_IP, RIP},
};

uint64_t sampled_registers(void)
{
	uint64_t mask = 0;

	for (int i = 0; i < REGISTER_COUNT; i++)
		mask |= 1ULL << registers[i].perf_bit;
	return mask;
}

void registers_from_sample(const uint64_t sampled[REGISTER_COUNT], uint64_t out[REGISTER_COUNT])
{
	const uint64_t mask = sampled_registers();

	for (int i = 0; i < REGISTER_COUNT; i++)
		out[i] =
			sampled[__builtin_popcountll(mask & ((1ULL << registers[i].perf_bit) - 1))];
}

void registers_from_pt_regs(const __u64 *pt_regs, uint64_t out[REGISTER_COUNT])
{
	for (int i = 0; i < REGISTER_COUNT; i++)
		out[i] = pt_regs[registers[i].pt_regs_word];
}

int argument_in_register(unsigned int offset)
{
	static const unsigned int words[] = {RDI, RSI, RDX, RCX, R8, R9};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (offset == words[i] * sizeof(uint64_t))
			return (int)i;
	return -1;
}
