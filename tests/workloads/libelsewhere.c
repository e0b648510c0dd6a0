/* What other workloads call in another file: a way to switch stacks, and functions that pause. */
#include "assembly.h"
#include "elsewhere.h"

// clang-format off
#ifdef __aarch64__
FUNCTION(only_returns, "ret");
FUNCTION(soon_returns, "cbz x0, 1f; add x0, x0, #1; 1: ret");
__asm__(".text\n.globl switch_stack\n.type switch_stack, @function\nswitch_stack:\n"
	"stp x19, x20, [sp, #-112]!; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]\n"
	"stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #88]\n"
	"mov x2, sp; str x2, [x0]; mov sp, x1\n"
	"ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #88]\n"
	"ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x19, x20, [sp], #112; ret\n"
	".size switch_stack, . - switch_stack");
#else
__asm__(".text\n.globl switch_stack\n.type switch_stack, @function\nswitch_stack:\n"
	"push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
	"mov %rsp, (%rdi); mov %rsi, %rsp\n"
	"pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
	".size switch_stack, . - switch_stack");
#endif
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
