/*
 * prologues: functions in assembly, whose probes may or may not move. NAME_entry and NAME_exit
 * label the instructions that probes belong on. Each is called with (1, 11), (2, 12) and (3, 13).
 */
#include "assembly.h"
#include "workload.h"

// clang-format off
#ifdef __aarch64__
#define PUSH "str x19, [sp, #-16]!; .cfi_adjust_cfa_offset 16; "
#define POP "ldr x19, [sp], #16; .cfi_adjust_cfa_offset -16; "

FUNCTION(marked, "hint #34; mov x0, x1; adr x2, marked; ret");
FUNCTION(swapped, "mov x2, x0; mov x0, x1; mov x1, x2; b 1f; 1: ret");
FUNCTION(clobbers, "mov x1, #0; b 1f; 1: ret");
FUNCTION(loops, "mov x2, x0; 1: subs x2, x2, #1; b.ne 1b; ret");
FUNCTION(empty, "ret");
FUNCTION(grows, PUSH POP "ret");
FUNCTION(shared, "mov x0, x1; .Lshared: b 1f; 1: ret");
FUNCTION(sharer, PUSH POP "b .Lshared");
FUNCTION(joins, "cmp x0, #2; b.eq 1f; nop; 1: ret");
FUNCTION(branches, "cmp x0, #2; b.le 1f; ret; 1: " PUSH POP "ret");
/* A load of a literal takes no probe. The word after the return would be one if it were code. */
FUNCTION(has_data, "ldr w2, 1f; and x0, x2, #0xff; add x0, x0, #3; ret; 1: .word 0xd65f03c0");
FUNCTION(switches, "adr x2, 1f; mov x3, #0; add x2, x2, x3; br x2; 1: ret");
#else
#define PUSH "push %rbx; .cfi_adjust_cfa_offset 8; "
#define POP "pop %rbx; .cfi_adjust_cfa_offset -8; "

FUNCTION(marked, "endbr64; marked_entry: " PUSH "mov %rsi, %rax; marked_exit: nop; " POP "ret");
FUNCTION(swapped, "mov %rdi, %rax; mov %rsi, %rdi; mov %rax, %rsi; swapped_entry: " PUSH POP
		  "swapped_exit: ret");
FUNCTION(clobbers, "xor %edi, %edi; clobbers_entry: " PUSH "clobbers_exit: nop; mov %rsi, %rax; "
		   POP "ret");
FUNCTION(loops, "loops_entry: mov %rdi, %rax; 1: " PUSH POP "dec %rax; jnz 1b; loops_exit: ret");
FUNCTION(empty, "ret");
FUNCTION(spins, "dec %rdi; jnz spins; ret");
FUNCTION(grows, "grows_entry: sub $8, %rsp; .cfi_adjust_cfa_offset 8; " PUSH POP
		"add $8, %rsp; .cfi_adjust_cfa_offset -8; grows_exit: ret");
FUNCTION(shared, "shared_entry: mov %rsi, %rax; .Lshared: " PUSH POP "shared_exit: ret");
FUNCTION(sharer, "sharer_entry: " PUSH POP "jmp .Lshared");
FUNCTION(joins, "cmp $2, %rdi; joins_entry: je 1f; nop; 1: joins_exit: ret");
FUNCTION(branches, "branches_entry: " PUSH POP "cmp $2, %rdi; branches_exit: jle 1f; ret; "
		   "1: " PUSH POP "ret");
/* The byte after the return is data, and would be a return if it were code. */
FUNCTION(has_data, "has_data_entry: " PUSH "movzbl 1f(%rip), %eax; " POP "has_data_exit: ret; "
		   "1: .byte 0xc3");
FUNCTION(switches, "switches_entry: lea 2f(%rip), %rdx; movslq (%rdx), %rax; add %rdx, %rax; "
		   "jmp *%rax; 1: switches_exit: ret; "
		   ".section .rodata; .p2align 2; 2: .long 1b - 2b; .text");
#endif
// clang-format on

int main(void)
{
	long (*const functions[])(long, long) = {marked,   swapped,  clobbers, loops,
						 grows,	   shared,   sharer,   joins,
						 branches, has_data, switches, empty};

	wait_for_go();
	for (size_t i = 0; i < sizeof(functions) / sizeof(functions[0]); i++)
		for (long n = 1; n <= 3; n++)
			functions[i](n, 10 + n);
	log_event("done", "'sum': %ld", has_data(0, 0));
	return 0;
}
