/* io_uring's requests, and the kernel's cursor over a buffer. */
#pragma once

#include "fs.h"

#include <linux/uio.h>

/* The opcodes and flags are ABI. */
#define IORING_OP_READV 1
#define IORING_OP_WRITEV 2
#define IORING_OP_READ_FIXED 4
#define IORING_OP_WRITE_FIXED 5
#define IORING_OP_SENDMSG 9
#define IORING_OP_RECVMSG 10
#define IORING_OP_READ 22
#define IORING_OP_WRITE 23
#define IORING_OP_SEND 26
#define IORING_OP_RECV 27
#define IORING_OP_SEND_ZC 47
#define IORING_OP_SENDMSG_ZC 48
#define IOSQE_BUFFER_SELECT 0x20
#define IORING_RECVSEND_BUNDLE 0x10
#define IORING_SEND_VECTORIZED 0x20

/* So is this. */
struct user_msghdr {
	__u64 msg_name;
	int msg_namelen;
	__u64 msg_iov;
	__u64 msg_iovlen;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct io_kiocb {
	struct file *file;
	__u8 opcode;
	__u64 flags;
};

/* These two lie at the start of a struct io_kiocb. */
struct io_sr_msg {
	void *buf;
	unsigned int msg_flags;
	__u16 flags;
};

struct io_rw {
	__u64 addr;
	__u32 len;
};

enum iter_type {
	ITER_IOVEC,
	ITER_UBUF,
};

/* As before 6.4. */
struct iov_iter {
	__u8 iter_type;
	unsigned long iov_offset;
	const struct iovec *iov;
	void *ubuf;
};

struct msghdr {
	struct iov_iter msg_iter;
};

#pragma clang attribute pop
