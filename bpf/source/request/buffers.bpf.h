/* Where the bytes of a read or a send are. The tracepoints tell only how many there were. */
#pragma once

#include "io_uring.h"
#include "protocol/protocol.h"
#include "source/request/listeners.bpf.h"
#include "transfer.bpf.h"

#define URING_NOTES 16384
#define MAX_VECTORS 1024

/*
 * io_uring's requests: each thread's latest, and the one that waits to read or to write each file.
 * Others overwrite them, so a request is believed only if its file and direction fit.
 */
DEFINE_MAP(pg_uring_notes, ARRAY, __u32, __u64, URING_NOTES, 0);

static __always_inline __u64 *uring_note(__u32 key)
{
	return LOOKUP(pg_uring_notes, spread(key) % URING_NOTES);
}

static __always_inline void note_uring_request(__u32 key, const void *request)
{
	__u64 *note = uring_note(key);

	if (note)
		*note = address_of(request);
}

static __always_inline bool uring_sends(__u8 opcode)
{
	return opcode == IORING_OP_WRITEV || opcode == IORING_OP_WRITE_FIXED ||
	       opcode == IORING_OP_SENDMSG || opcode == IORING_OP_WRITE ||
	       opcode == IORING_OP_SEND || opcode == IORING_OP_SEND_ZC ||
	       opcode == IORING_OP_SENDMSG_ZC;
}

SEC("tp_btf/io_uring_submit_req")
int pg_uring_submit(__u64 *ctx)
{
	note_uring_request(bpf_get_current_pid_tgid(), (void *)ctx[0]);
	return 0;
}

/* A request that was linked to another, or given to a worker, is issued later. */
SEC("tp_btf/io_uring_file_get")
int pg_uring_issue(__u64 *ctx)
{
	note_uring_request(bpf_get_current_pid_tgid(), (void *)ctx[0]);
	return 0;
}

SEC("tp_btf/io_uring_poll_arm")
int pg_uring_wait(__u64 *ctx)
{
	struct io_kiocb *request = (struct io_kiocb *)ctx[0];

	note_uring_request(low_half(request->file) + uring_sends(request->opcode), request);
	return 0;
}

/* Returns whether the request under KEY is moving bytes of FILE in that direction. */
__noinline bool pg_read_uring_buffer(__u32 key, __u64 file, bool sent, struct buffer *buffer)
{
	const __u64 *note = uring_note(key);

	if (!note || !buffer || !bpf_core_type_exists(struct io_sr_msg))
		return false;

	struct io_kiocb *request = (struct io_kiocb *)*note;
	struct io_sr_msg *message = (struct io_sr_msg *)request;
	struct io_rw *access = (struct io_rw *)request;
	const __u8 opcode = BPF_CORE_READ(request, opcode);

	if ((__u64)BPF_CORE_READ(request, file) != file || uring_sends(opcode) != sent)
		return false;

	const bool kernel_chooses =
		BPF_CORE_READ_BITFIELD_PROBED(request, flags) & IOSQE_BUFFER_SELECT;

	switch (opcode) {
	case IORING_OP_RECV:
	case IORING_OP_SEND:
	case IORING_OP_SEND_ZC:
		if (!(BPF_CORE_READ(message, flags) &
		      (IORING_RECVSEND_BUNDLE | IORING_SEND_VECTORIZED)))
			*buffer = (struct buffer){BUFFER_PLAIN, 0,
						  (__u64)BPF_CORE_READ(message, buf)};
		return true;
	case IORING_OP_RECVMSG:
	case IORING_OP_SENDMSG:
	case IORING_OP_SENDMSG_ZC:
		if (!kernel_chooses)
			*buffer = (struct buffer){BUFFER_MESSAGE, 0,
						  (__u64)BPF_CORE_READ(message, buf)};
		return true;
	case IORING_OP_READ:
	case IORING_OP_WRITE:
	case IORING_OP_READ_FIXED:
	case IORING_OP_WRITE_FIXED:
		*buffer = (struct buffer){BUFFER_PLAIN, 0, BPF_CORE_READ(access, addr)};
		return true;
	case IORING_OP_READV:
	case IORING_OP_WRITEV:
		*buffer = (struct buffer){kernel_chooses ? BUFFER_PLAIN : BUFFER_VECTORS,
					  BPF_CORE_READ(access, len), BPF_CORE_READ(access, addr)};
		return true;
	default:
		return false;
	}
}

/* For the current task's call on the socket at ADDRESS. BYTES has its size and direction. */
__noinline int pg_find_bytes(__u64 address, struct protocol_bytes *bytes)
{
	struct buffer buffer;
	struct user_msghdr message;

	if (!bytes)
		return 0;
	read_syscall_buffer(bpf_get_current_task_btf(), &buffer);
	if (buffer.form == BUFFER_NONE) {
		const __u64 file = (__u64)BPF_CORE_READ((struct sock *)address, sk_socket, file);

		if (!pg_read_uring_buffer(bpf_get_current_pid_tgid(), file, bytes->sent, &buffer))
			pg_read_uring_buffer(file + bytes->sent, file, bytes->sent, &buffer);
	}
	if (buffer.form == BUFFER_MESSAGE &&
	    !bpf_probe_read_user(&message, sizeof(message), (void *)buffer.address))
		buffer = (struct buffer){BUFFER_VECTORS, message.msg_iovlen, message.msg_iov};
	if (buffer.form == BUFFER_PLAIN || buffer.form == BUFFER_VECTORS)
		bytes->address = buffer.address;
	if (buffer.form == BUFFER_VECTORS)
		bytes->vectors = buffer.count;
	return 0;
}

struct vector_walk {
	__u64 at;
	__s64 left;
	__u64 base;
};

static long step_back(__u32 step, struct vector_walk *walk)
{
	struct iovec vector = {};

	walk->at -= sizeof(vector);
	bpf_probe_read_kernel(&vector, sizeof(vector), (void *)walk->at);
	walk->left -= (__s64)vector.iov_len;
	walk->base = (__u64)vector.iov_base;
	return walk->left <= 0;
}

/* The same from the struct msghdr at ADDRESS, whose cursor has moved past the bytes. */
__noinline int pg_find_bytes_before(__u64 address, struct protocol_bytes *bytes)
{
	struct iov_iter *cursor = &((struct msghdr *)address)->msg_iter;

	if (!bytes)
		return 0;

	const __u8 type = BPF_CORE_READ(cursor, iter_type);
	const __u64 offset = BPF_CORE_READ(cursor, iov_offset);
	struct vector_walk walk = {(__u64)BPF_CORE_READ(cursor, iov), (__s64)(bytes->size - offset),
				   0};

	if (type == bpf_core_enum_value(enum iter_type, ITER_UBUF)) {
		bytes->address = (__u64)BPF_CORE_READ(cursor, ubuf) - walk.left;
		return 0;
	}
	if (type != bpf_core_enum_value(enum iter_type, ITER_IOVEC))
		return 0;

	long steps = 0;

	if (walk.left > 0)
		steps = bpf_loop(MAX_VECTORS, step_back, &walk, 0);
	else
		bpf_probe_read_kernel(&walk.base, sizeof(walk.base), (void *)walk.at);
	if (steps + !!offset == 1) {
		bytes->address = walk.base - walk.left;
	} else if (!walk.left) {
		bytes->address = walk.at;
		bytes->vectors = steps + !!offset;
	}
	return 0;
}
