/* What x86-64 saves of a task that is in the kernel. */
#pragma once

#include <asm/unistd_64.h>

#include "machine.bpf.h"

#define USER_CODE_SEGMENT 0x33
#define TIF_SIGPENDING 2

#define SYSCALL_FIRST_ARGUMENT(registers) ((registers)->di)
#define SYSCALL_SECOND_ARGUMENT(registers) ((registers)->si)
#define SYSCALL_THIRD_ARGUMENT(registers) ((registers)->dx)
#define SYSCALL_FOURTH_ARGUMENT(registers) ((registers)->r10)

/* Negative in an exception or an interrupt. */
static __always_inline __s64 syscall_number(const struct pt_regs *registers)
{
	return (__s64)registers->orig_ax;
}

static __always_inline bool is_native_call(const struct pt_regs *registers)
{
	return (__u16)registers->cs == USER_CODE_SEGMENT;
}

/* Whether the task is on its way back to user code. */
static __always_inline bool has_syscall_returned(const struct pt_regs *registers)
{
	return registers->ax != (__u64)-ENOSYS;
}

/* Of a task that is off the CPU. */
static __always_inline __u64 kernel_stack_pointer(struct task_struct *task)
{
	return BPF_CORE_READ((struct task_struct___x86 *)task, thread.sp);
}

static __always_inline bool has_signal(struct task_struct *task)
{
	return ((struct task_struct___x86 *)task)->thread_info.flags >> TIF_SIGPENDING & 1;
}

/*
 * Whether a tracepoint with CONTEXT has fired in an interrupt of TASK. One of the kernel runs on a
 * stack of its own, and one of user code leaves no system call's number.
 */
static __always_inline bool is_in_interrupt(const void *context, struct task_struct *task)
{
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
	__u64 depth = (__u64)registers; /* they lie at the top of the task's stack */

	asm("%0 -= %1" : "+r"(depth) : "r"(context));
	if (!task->pid || depth >= SMALLEST_TASK_STACK)
		return true;
	return !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING)) &&
	       (__s64)registers->orig_ax < 0;
}
