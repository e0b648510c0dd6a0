/* What other workloads call in another file: a way to switch stacks, and functions that pause. */
#include "elsewhere.h"

// clang-format off
__asm__(".text\n.globl switch_stack\n.type switch_stack, @function\nswitch_stack:\n"
	"push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"mov %rsp, (%rdi); mov %rsi, %rsp\n"
	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
	".size switch_stack, . - switch_stack");
// clang-format on

PROBED long work_elsewhere(long ns)
{
	return spin(ns);
}

PROBED long serve(long id)
{
	sleep_ns(MS);
	return id;
}
