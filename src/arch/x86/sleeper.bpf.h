/* What x86-64's saved registers and stacks say about a wait and its waker. */
#pragma once

#include <asm/unistd_64.h>

#include "machine.bpf.h"

#define USER_CODE_SEGMENT 0x33
#define TIF_SIGPENDING 2
#define NR_FUTEX_WAIT 455

/* System calls, by what they can wait for. */
enum syscall_class {
	SYSCALL_OTHER,
	SYSCALL_NONE, /* the task is in an exception or an interrupt */
	SYSCALL_FUTEX,
	SYSCALL_FUTEXES,
	SYSCALL_SLEEP,
	SYSCALL_FILE,	  /* its first argument */
	SYSCALL_SENDFILE, /* its first or its second */
	SYSCALL_SPLICE,	  /* its first or its third */
	SYSCALL_SYNC_FILE,
	SYSCALL_SYNC_DEVICE,
	SYSCALL_FLOCK,
	SYSCALL_FCNTL,
	SYSCALL_EPOLL,
	SYSCALL_POLL,
	SYSCALL_WAIT,
	SYSCALL_CLONE,
	SYSCALL_LATCH,
	SYSCALL_RESTART,
};

static const __u8 syscall_classes[] = {
	[__NR_futex] = SYSCALL_FUTEX,
	[NR_FUTEX_WAIT] = SYSCALL_FUTEX,
	[__NR_futex_waitv] = SYSCALL_FUTEXES,
	[__NR_nanosleep] = SYSCALL_SLEEP,
	[__NR_clock_nanosleep] = SYSCALL_SLEEP,
	[__NR_read] = SYSCALL_FILE,
	[__NR_write] = SYSCALL_FILE,
	[__NR_pread64] = SYSCALL_FILE,
	[__NR_pwrite64] = SYSCALL_FILE,
	[__NR_readv] = SYSCALL_FILE,
	[__NR_writev] = SYSCALL_FILE,
	[__NR_preadv] = SYSCALL_FILE,
	[__NR_pwritev] = SYSCALL_FILE,
	[__NR_preadv2] = SYSCALL_FILE,
	[__NR_pwritev2] = SYSCALL_FILE,
	[__NR_recvfrom] = SYSCALL_FILE,
	[__NR_sendto] = SYSCALL_FILE,
	[__NR_recvmsg] = SYSCALL_FILE,
	[__NR_sendmsg] = SYSCALL_FILE,
	[__NR_recvmmsg] = SYSCALL_FILE,
	[__NR_sendmmsg] = SYSCALL_FILE,
	[__NR_accept] = SYSCALL_FILE,
	[__NR_accept4] = SYSCALL_FILE,
	[__NR_connect] = SYSCALL_FILE,
	[__NR_getdents64] = SYSCALL_FILE,
	[__NR_ftruncate] = SYSCALL_FILE,
	[__NR_fallocate] = SYSCALL_FILE,
	[__NR_readahead] = SYSCALL_FILE,
	[__NR_fadvise64] = SYSCALL_FILE,
	[__NR_copy_file_range] = SYSCALL_FILE,
	[__NR_vmsplice] = SYSCALL_FILE,
	[__NR_tee] = SYSCALL_FILE,
	[__NR_sendfile] = SYSCALL_SENDFILE,
	[__NR_splice] = SYSCALL_SPLICE,
	[__NR_fsync] = SYSCALL_SYNC_FILE,
	[__NR_fdatasync] = SYSCALL_SYNC_FILE,
	[__NR_sync_file_range] = SYSCALL_SYNC_FILE,
	[__NR_syncfs] = SYSCALL_SYNC_DEVICE,
	[__NR_flock] = SYSCALL_FLOCK,
	[__NR_fcntl] = SYSCALL_FCNTL,
	[__NR_epoll_wait] = SYSCALL_EPOLL,
	[__NR_epoll_pwait] = SYSCALL_EPOLL,
	[__NR_epoll_pwait2] = SYSCALL_EPOLL,
	[__NR_poll] = SYSCALL_POLL,
	[__NR_ppoll] = SYSCALL_POLL,
	[__NR_select] = SYSCALL_POLL,
	[__NR_pselect6] = SYSCALL_POLL,
	[__NR_wait4] = SYSCALL_WAIT,
	[__NR_waitid] = SYSCALL_WAIT,
	[__NR_vfork] = SYSCALL_CLONE,
	[__NR_clone] = SYSCALL_CLONE,
	[__NR_clone3] = SYSCALL_CLONE,
	[__NR_rt_sigsuspend] = SYSCALL_LATCH,
	[__NR_rt_sigtimedwait] = SYSCALL_LATCH,
	[__NR_semop] = SYSCALL_LATCH,
	[__NR_semtimedop] = SYSCALL_LATCH,
	[__NR_restart_syscall] = SYSCALL_RESTART,
};

/* Where a task entered the kernel. */
struct kernel_entry {
	enum syscall_class class;
	__u64 arguments[3];
	__u64 stack_end; /* of its kernel stack, below the saved registers */
};

static __always_inline void read_kernel_entry(struct kernel_entry *entry, struct task_struct *task)
{
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
	__u64 number = registers->orig_ax;

	entry->class = (__s64)number < 0 ? SYSCALL_NONE : SYSCALL_OTHER;
	barrier_var(number);
	if (number < sizeof(syscall_classes) && (__u16)registers->cs == USER_CODE_SEGMENT)
		entry->class = syscall_classes[number];
	entry->arguments[0] = registers->di;
	entry->arguments[1] = registers->si;
	entry->arguments[2] = registers->dx;
	entry->stack_end = (__u64)registers;
}

/* The same for threads that wait in the same call, at the same depth of their stacks. */
static __always_inline __u64 place_in_code(struct task_struct *task)
{
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);

	return registers->ip + (registers->sp << 52) + (registers->orig_ax << 40);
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
