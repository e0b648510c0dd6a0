/*
 * The hooks for a kernel with neither tracepoints on sockets nor fentry. A kretprobe would miss
 * returns once a few threads were blocked in reads, so those and sends are seen as their calls end.
 */
#pragma once

#include "resource/polls.bpf.h"
#include "source/request/hooks.bpf.h"

#define MMSGHDR_BYTES 64
#define MMSGHDR_LENGTH 56

SEC("kprobe/sock_def_readable")
int pg_probed_ready(struct pt_regs *ctx)
{
	return BY_ADDRESS ? data_ready(ctx, (struct sock *)FIRST_ARGUMENT(ctx), false) : 0;
}

SEC("kprobe/unix_release")
int pg_probed_close(struct pt_regs *ctx)
{
	return BY_ADDRESS ? note_unix_close(BPF_CORE_READ((struct socket *)FIRST_ARGUMENT(ctx), sk))
			  : 0;
}

/* The kernel calls it for every socket. */
SEC("kprobe/bpf_sk_storage_free")
int pg_probed_free(struct pt_regs *ctx)
{
	const __u64 address = FIRST_ARGUMENT(ctx);

	if (BY_ADDRESS && bpf_map_lookup_elem(&pg_known_sockets, &address)) {
		bpf_map_delete_elem(&pg_connections_at, &address);
		bpf_map_delete_elem(&pg_known_sockets, &address);
	}
	return 0;
}

/* The address of FILE's struct sock, or 0 for any other kind of file. */
static __always_inline __u64 socket_in(__u64 file)
{
	struct socket *socket = BPF_CORE_READ((struct file *)file, private_data);

	return socket && (__u64)BPF_CORE_READ(socket, file) == file
		       ? (__u64)BPF_CORE_READ(socket, sk)
		       : 0;
}

/* A call that may have moved a socket's bytes. It is small, for the sake of the hooks' stack. */
struct socket_call {
	int result;
	__u16 flags;
	__u16 sends;
};

struct message_sum {
	__u64 next; /* a struct mmsghdr */
	int bytes;
};

static long add_message(__u32 index, struct message_sum *sum)
{
	sum->bytes += (int)read_user_word(sum->next + MMSGHDR_LENGTH);
	sum->next += MMSGHDR_BYTES;
	return 0;
}

/* Completes CALL, which has the result of the current system call. Returns its socket, or 0. */
__noinline __u64 pg_read_socket_call(struct socket_call *call)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
	const __s64 number = syscall_number(registers);
	const int sent_to = descriptor_sent_to(task);

	if (!call || !is_native_call(registers))
		return 0;
	if (number == __NR_recvfrom || number == __NR_recvmmsg)
		call->flags = SYSCALL_FOURTH_ARGUMENT(registers);
	else if (number == __NR_recvmsg)
		call->flags = SYSCALL_THIRD_ARGUMENT(registers);
	else if (sent_to < 0 && number != __NR_read && number != __NR_readv &&
		 number != __NR_preadv2)
		return 0;
	if ((number == __NR_recvmmsg || number == __NR_sendmmsg) && call->result > 0) {
		struct message_sum sum = {.next = SYSCALL_SECOND_ARGUMENT(registers)};

		bpf_loop(call->result, add_message, &sum, 0);
		call->result = sum.bytes;
	}

	const __u64 receiver =
		sent_to < 0 ? 0 : socket_in(pg_file_of(bpf_get_current_task(), sent_to));

	call->sends = receiver != 0;
	if (receiver || (sent_to >= 0 && number != __NR_splice))
		return receiver;
	return socket_in(pg_file_of(bpf_get_current_task(), SYSCALL_FIRST_ARGUMENT(registers)));
}

/* Likewise for io_uring's request at ADDRESS. */
__noinline __u64 pg_read_uring_call(struct socket_call *call, __u64 address)
{
	struct io_kiocb *request = (struct io_kiocb *)address;
	const __u8 opcode = BPF_CORE_READ(request, opcode);
	const bool receives = opcode == IORING_OP_RECV || opcode == IORING_OP_RECVMSG;

	if (!call || !address || call->result == -ECANCELED ||
	    !(uring_sends(opcode) || receives || opcode == IORING_OP_READ ||
	      opcode == IORING_OP_READV || opcode == IORING_OP_READ_FIXED))
		return 0;

	const __u64 socket = socket_in((__u64)BPF_CORE_READ(request, file));

	call->sends = uring_sends(opcode);
	if (receives)
		call->flags = BPF_CORE_READ((struct io_sr_msg *)request, msg_flags);
	if (socket)
		note_uring_request(bpf_get_current_pid_tgid(), request);
	return socket;
}

static __always_inline int transfer_in(void *ctx, __u64 socket, const struct socket_call *call)
{
	return transfer(ctx, (struct sock *)socket, call->result, call->flags, NULL, false,
			call->sends ? HOOK_SEND : HOOK_READ);
}

SEC("tp_btf/sys_exit")
int pg_call_ended(__u64 *ctx)
{
	struct socket_call call = {.result = (int)ctx[1]};

	return BY_ADDRESS ? transfer_in(ctx, pg_read_socket_call(&call), &call) : 0;
}

SEC("tp_btf/io_uring_complete")
int pg_uring_ended(__u64 *ctx)
{
	struct socket_call call = {.result = (int)ctx[3]};

	return BY_ADDRESS ? transfer_in(ctx, pg_read_uring_call(&call, ctx[1]), &call) : 0;
}
