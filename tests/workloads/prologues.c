/*
 * prologues: functions in assembly, whose probes may or may not move. NAME_entry and NAME_exit
 * label the instructions that probes belong on. Each is called with (1, 11), (2, 12) and (3, 13).
 */
#include "assembly.h"
#include "workload.h"

// clang-format off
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
