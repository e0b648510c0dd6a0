/* Defines a function of two numbers in assembly, with its size and an unwind rule. */
#pragma once

// clang-format off
#define FUNCTION(name, body)                                                                       \
	long name(long, long);                                                                     \
	__asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"    \
		".cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ", . - " #name)
// clang-format on
