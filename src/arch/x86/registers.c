#include "arch/registers.h"

#include <asm/perf_regs.h>
#include <asm/ptrace.h>
#include <string.h>

#include "arch/x86/x86.h"

#define AT(name) offsetof(struct pt_regs, name)
// clang-format off
#define NUMBERED(n) {{"r" #n, "r" #n "d", "r" #n "w", "r" #n "b"}, AT(r##n), PERF_REG_X86_R##n}

static const struct {
	const char *names[4]; /* for 8, 4, 2 and 1 bytes */
	uint16_t offset;
	int perf_bit;
} registers[] = {
	[AX] = {{"rax", "eax", "ax", "al"}, AT(rax), PERF_REG_X86_AX},
	[DX] = {{"rdx", "edx", "dx", "dl"}, AT(rdx), PERF_REG_X86_DX},
	[CX] = {{"rcx", "ecx", "cx", "cl"}, AT(rcx), PERF_REG_X86_CX},
	[BX] = {{"rbx", "ebx", "bx", "bl"}, AT(rbx), PERF_REG_X86_BX},
	[SI] = {{"rsi", "esi", "si", "sil"}, AT(rsi), PERF_REG_X86_SI},
	[DI] = {{"rdi", "edi", "di", "dil"}, AT(rdi), PERF_REG_X86_DI},
	[BP] = {{"rbp", "ebp", "bp", "bpl"}, AT(rbp), PERF_REG_X86_BP},
	[SP] = {{"rsp", "esp", "sp", "spl"}, AT(rsp), PERF_REG_X86_SP},
	[R8] = NUMBERED(8), NUMBERED(9), NUMBERED(10), NUMBERED(11),
	[R12] = NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
	[IP] = {{"rip"}, AT(rip), PERF_REG_X86_IP},
	[FLAGS] = {{"rflags"}, AT(eflags), PERF_REG_X86_FLAGS},
};
// clang-format on

const int arch_arguments[REGISTER_ARGUMENTS] = {DI, SI, DX, CX, R8, R9};
const int arch_syscall_arguments[SYSCALL_ARGUMENTS] = {DI, SI, DX, R10, R8, R9};
const int arch_go_arguments[GO_REGISTER_ARGUMENTS] = {AX, BX, CX, DI, SI, R8, R9, R10, R11};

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
		out[i] = pt_regs[registers[i].offset / WORD_BYTES];
}

uint16_t register_offset(int number)
{
	return registers[number].offset;
}

int argument_in_register(unsigned int offset)
{
	for (int i = 0; i < REGISTER_ARGUMENTS; i++)
		if (offset == registers[arch_arguments[i]].offset)
			return i;
	return -1;
}

bool x86_is_high_byte(const char *name)
{
	return strlen(name) == 2 && name[1] == 'h' && strchr("abcd", name[0]);
}

int x86_register_named(const char *name, unsigned int *size)
{
	const char low_byte[] = {name[0], 'l', '\0'};

	if (x86_is_high_byte(name))
		name = low_byte;
	for (unsigned int width = 0; width < 4; width++) {
		*size = 8U >> width;
		for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
			if (registers[i].names[width] && !strcmp(name, registers[i].names[width]))
				return (int)i;
	}
	return NO_REGISTER;
}
