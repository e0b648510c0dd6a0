/* What arm64 saves of a task that is in the kernel. */
#pragma once

#include <asm/unistd.h>

#include "machine.bpf.h"

#define STATE_32_BIT 0x10
#define TIF_SIGPENDING 0
/* Of the preemption count: serving a softirq, a hard interrupt or an NMI. */
#define IN_INTERRUPT_BITS 0xff0100

#define SYSCALL_FIRST_ARGUMENT(registers) ((registers)->orig_x0)
#define SYSCALL_SECOND_ARGUMENT(registers) ((registers)->regs[1])
#define SYSCALL_THIRD_ARGUMENT(registers) ((registers)->regs[2])
#define SYSCALL_FOURTH_ARGUMENT(registers) ((registers)->regs[3])

/* Negative in an exception or an interrupt. */
static __always_inline __s64 syscall_number(const struct pt_regs *registers)
{
	return registers->syscallno;
}

static __always_inline bool is_native_call(const struct pt_regs *registers)
{
	return !(registers->pstate & STATE_32_BIT);
}

/* Whether the task is on its way back to user code. The number is dropped before any task work. */
static __always_inline bool has_syscall_returned(const struct pt_regs *registers)
{
	return registers->syscallno < 0;
}

/* Of a task that is off the CPU. */
static __always_inline __u64 kernel_stack_pointer(struct task_struct *task)
{
	return BPF_CORE_READ((struct task_struct___arm64 *)task, thread.cpu_context.sp);
}

static __always_inline bool has_signal(struct task_struct *task)
{
	return ((struct task_struct___arm64 *)task)->thread_info.flags >> TIF_SIGPENDING & 1;
}

/* Whether a tracepoint with CONTEXT has fired in an interrupt of TASK. */
static __always_inline bool is_in_interrupt(const void *context, struct task_struct *task)
{
	return !task->pid ||
	       ((struct task_struct___arm64 *)task)->thread_info.preempt_count & IN_INTERRUPT_BITS;
}
