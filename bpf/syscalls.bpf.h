/* What a task's saved registers say about its wait. */
#pragma once

#include "task.bpf.h"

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
	[__NR_epoll_pwait] = SYSCALL_EPOLL,
	[__NR_epoll_pwait2] = SYSCALL_EPOLL,
	[__NR_ppoll] = SYSCALL_POLL,
	[__NR_pselect6] = SYSCALL_POLL,
	[__NR_wait4] = SYSCALL_WAIT,
	[__NR_waitid] = SYSCALL_WAIT,
	[__NR_clone] = SYSCALL_CLONE,
	[__NR_clone3] = SYSCALL_CLONE,
	[__NR_rt_sigsuspend] = SYSCALL_LATCH,
	[__NR_rt_sigtimedwait] = SYSCALL_LATCH,
	[__NR_semop] = SYSCALL_LATCH,
	[__NR_semtimedop] = SYSCALL_LATCH,
	[__NR_restart_syscall] = SYSCALL_RESTART,
#ifdef __NR_poll /* Newer machines have only the later forms. */
	[__NR_epoll_wait] = SYSCALL_EPOLL,
	[__NR_poll] = SYSCALL_POLL,
	[__NR_select] = SYSCALL_POLL,
	[__NR_vfork] = SYSCALL_CLONE,
#endif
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
	__u64 number = syscall_number(registers);

	entry->class = (__s64)number < 0 ? SYSCALL_NONE : SYSCALL_OTHER;
	barrier_var(number);
	if (number < sizeof(syscall_classes) && is_native_call(registers))
		entry->class = syscall_classes[number];
	entry->arguments[0] = SYSCALL_FIRST_ARGUMENT(registers);
	entry->arguments[1] = SYSCALL_SECOND_ARGUMENT(registers);
	entry->arguments[2] = SYSCALL_THIRD_ARGUMENT(registers);
	entry->stack_end = (__u64)registers;
}

/* The same for threads that wait in the same call, at the same depth of their stacks. */
static __always_inline __u64 place_in_code(struct task_struct *task)
{
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);

	return INSTRUCTION_POINTER(registers) + (STACK_POINTER(registers) << 52) +
	       ((__u64)syscall_number(registers) << 40);
}
