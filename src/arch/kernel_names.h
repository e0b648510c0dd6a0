/* Shell patterns for the kernel's functions on every machine: a capture may come from any. */
#pragma once

#define X86_ENTRY_PATTERNS "entry_SYSCALL*", "do_syscall_64", "x64_sys_call", "asm_*"
#define ARM64_ENTRY_PATTERNS                                                                       \
	"el0t_64_*", "el1h_64_*", "el0_svc*", "do_el0_svc", "invoke_syscall*", "do_notify_resume"
/* The ways in and out. */
#define KERNEL_ENTRY_PATTERNS X86_ENTRY_PATTERNS, ARM64_ENTRY_PATTERNS

#define X86_TRAP_PATTERNS "*exc_int3", "*exc_debug", "exc_debug_user"
#define ARM64_TRAP_PATTERNS "el[01]_dbg", "el[01]_brk64", "el[01]_softstp"
/* Those for breakpoints and single steps. */
#define KERNEL_TRAP_PATTERNS X86_TRAP_PATTERNS, ARM64_TRAP_PATTERNS

/* Those that deliver a signal. */
#define KERNEL_SIGNAL_PATTERNS "arch_do_signal*", "do_signal"
