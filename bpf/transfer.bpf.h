/* Where the bytes of system calls on sockets are. */
#pragma once

#include "task.bpf.h"

enum buffer_form {
	BUFFER_NONE,	/* no system call of this task's is moving them */
	BUFFER_UNSEEN,	/* they are in a file or a pipe, or in a form that is not followed */
	BUFFER_PLAIN,	/* at the address */
	BUFFER_VECTORS, /* in so many struct iovec */
	BUFFER_MESSAGE, /* in a struct user_msghdr */
};

struct buffer {
	enum buffer_form form;
	__u32 count;
	__u64 address;
};

/* io_uring also works on the way out of other calls, by when their result has been stored. */
static __always_inline void read_syscall_buffer(struct task_struct *task, struct buffer *buffer)
{
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);

	*buffer = (struct buffer){BUFFER_UNSEEN, SYSCALL_THIRD_ARGUMENT(registers),
				  SYSCALL_SECOND_ARGUMENT(registers)};
	if (!is_native_call(registers))
		return;
	switch (has_syscall_returned(registers) ? __NR_io_uring_enter : syscall_number(registers)) {
	case __NR_read:
	case __NR_write:
	case __NR_recvfrom:
	case __NR_sendto:
		buffer->form = BUFFER_PLAIN;
		break;
	case __NR_readv:
	case __NR_writev:
	case __NR_preadv2:
	case __NR_pwritev2:
		buffer->form = BUFFER_VECTORS;
		break;
	case __NR_recvmsg:
	case __NR_sendmsg:
		buffer->form = BUFFER_MESSAGE;
		break;
	case __NR_io_uring_enter:
		buffer->form = BUFFER_NONE;
		break;
	default:
		break;
	}
}

/* The descriptor that TASK's system call sends to, or -1. */
static __always_inline int descriptor_sent_to(struct task_struct *task)
{
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
	int first = (int)SYSCALL_FIRST_ARGUMENT(registers);
	int third = (int)SYSCALL_THIRD_ARGUMENT(registers);

	/* One load from either place would have the verifier start over. */
	barrier_var(first);
	barrier_var(third);
	switch (is_native_call(registers) ? syscall_number(registers) : __NR_read) {
	case __NR_write:
	case __NR_writev:
	case __NR_pwritev2:
	case __NR_sendto:
	case __NR_sendmsg:
	case __NR_sendmmsg:
	case __NR_sendfile:
		return first;
	case __NR_splice:
		return third;
	default:
		return -1;
	}
}
