/* Changes to processes and their address spaces, as the kernel reports them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum tracking_kind {
	TRACKING_MMAP,
	TRACKING_FORK, /* a new thread when pid == parent_pid, else a new process */
	TRACKING_EXEC,
	TRACKING_EXIT,	      /* of one thread */
	TRACKING_MOVED_IN,    /* a running process came into the target's cgroup: pid */
	TRACKING_KERNEL_CODE, /* a BPF program or trampoline appeared: start, length, name */
	TRACKING_LOST,	      /* records were lost before this time */
};

struct tracking {
	enum tracking_kind kind;
	uint64_t time;
	uint32_t pid;
	uint32_t tid;
	uint32_t parent_pid;

	uint64_t start;
	uint64_t length;
	uint64_t file_offset;
	bool executable;
	uint64_t device;
	uint64_t inode;
	uint64_t generation; /* of the inode; 0 if unknown, as in a scan of /proc */
	const char *name;
};
