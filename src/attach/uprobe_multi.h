/* One link for many uprobes, which is newer than the oldest supported libbpf and headers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

#define ATTACH_UPROBE_MULTI 48 /* BPF_TRACE_UPROBE_MULTI */

struct uprobe {
	uint64_t offset;
	uint64_t semaphore_offset;
	uint64_t cookie;
};

struct uprobe_batch {
	int file_fd;
	pid_t pid;		    /* or 0 for every process */
	VEC(struct uprobe) uprobes; /* attached in this order */
};

/* PATH leads to the batch's file. Returns the link's descriptor, or a negative errno. */
int uprobe_multi_link(int program, const char *path, const struct uprobe_batch *batch);
bool uprobe_multi_works(int program);
