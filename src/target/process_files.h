/* The files whose code a process runs, or that a command will load. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/vec.h"

/* An executable mapping of a file. For a command, only the path is set. */
struct code_mapping {
	char *path; /* as perfgate sees it, without " (deleted)" */
	bool is_deleted;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	dev_t device;
	ino_t inode;
};

/* In the order in which symbols bind: the executable first, and the C library last. */
struct process_files {
	pid_t pid; /* 0 for a command that has not started */
	VEC(struct code_mapping) mappings;
};

/* Returns 0 or a negative errno. A kernel thread has no mappings. */
int process_files_read(pid_t pid, struct process_files *process);
void process_files_free(struct process_files *process);

/* Returns a descriptor of the very file that is mapped, or a negative errno. */
int code_mapping_open(const struct process_files *process, const struct code_mapping *mapping);
bool code_mapping_is_of(const struct process_files *process, const struct code_mapping *mapping,
			const struct stat *file);

/* Whether NAME, such as "libc", "c" or "libc.so.6", stands for the file at PATH. */
bool is_short_name_of(const char *name, const char *path);
