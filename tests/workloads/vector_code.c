/*
 * vector_code: functions that begin with an instruction that the kernel mistakes for another under
 * a probe. Each is called 100 times, through a pointer, and its wrong results are counted.
 */

#include "assembly.h"
#include "workload.h"

#define CALLS 100

// clang-format off
/* Each stores 32 bytes of ones at its first argument. The opcodes are those of jg, jmp and call. */
FUNCTION(stores, "vmovdqu %ymm0, (%rdi); vzeroupper; ret");
FUNCTION(ors, "vpor %ymm0, %ymm0, %ymm1; vmovdqu %ymm1, (%rdi); vpxor %ymm1, %ymm1, %ymm1; ret");
FUNCTION(compares, "vpcmpeqb %ymm2, %ymm2, %ymm2; vmovdqu %ymm2, (%rdi); "
		   "vpxor %ymm2, %ymm2, %ymm2; ret");
/* The exchange has the opcode of a nop. */
FUNCTION(exchanges, ".byte 0x49, 0x90; mov %rax, (%rdi); mov %rax, 8(%rdi); mov %rax, 16(%rdi); "
		    "mov %rax, 24(%rdi); ret");
/* The instruction after its call is one of them too. */
FUNCTION(returns_to_store, "push %rdi; .cfi_adjust_cfa_offset 8; call does_little; "
			   "vmovdqu %ymm0, (%rdi); pop %rdi; .cfi_adjust_cfa_offset -8; ret");
FUNCTION(does_little, "mov %rsi, %rax; ret");
/* No register holds its argument once a safe instruction comes. */
FUNCTION(loses_argument, "vmovq %xmm0, %rdi; mov %rdi, %rax; ret");
// clang-format on

static int count_wrong(long (*function)(long, long))
{
	int wrong = 0;

	for (long i = 0; i < CALLS; i++) {
		long result[4] = {};
		long address = (long)result;
		long number = i;

		__asm__ volatile("sub $128, %%rsp; vpcmpeqb %%ymm0, %%ymm0, %%ymm0; mov $-1, %%r8;"
				 "xor %%eax, %%eax; call *%2; add $128, %%rsp"
				 : "+D"(address), "+S"(number)
				 : "b"(function)
				 : "rax", "r8", "xmm0", "xmm1", "xmm2", "memory");
		wrong += (result[0] & result[1] & result[2] & result[3]) != -1;
	}
	return wrong;
}

int main(void)
{
	long (*volatile const functions[])(long, long) = {
		stores, ors, compares, exchanges, returns_to_store, loses_argument};
	int wrong = 0;

	wait_for_go();
	for (int i = 0; i < 5; i++)
		wrong += count_wrong(functions[i]);
	log_event("done", "'wrong': %d", wrong);
	return 0;
}
