/* The files whose code a process runs, or that a command will load. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vec.h"

/* An executable mapping of a file. For a command, only the path is set. */
struct mapping {
	char *path; /* as perfgate sees it, without " (deleted)" */
	bool is_deleted;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	dev_t device;
	ino_t inode;
};

/* In the order in which symbols bind: the executable first, and the C library last. */
struct process {
	pid_t pid; /* 0 for a command that has not started */
	VEC(struct mapping) mappings;
};

/* Returns 0 or a negative errno. A kernel thread has no mappings. */
int process_read(pid_t pid, struct process *process);
/* Follows "#!" lines and needed libraries as the kernel and ld.so will, but runs nothing. */
int process_predict(const char *command, struct process *process);
void process_free(struct process *process);

/* Returns a descriptor of the very file that is mapped, or a negative errno. */
int mapping_open(const struct process *process, const struct mapping *mapping);

/* Whether NAME, such as "libc", "c" or "libc.so.6", stands for the file at PATH. */
bool is_short_name_of(const char *name, const char *path);
/* The path of the library or program with that short name, in the root of PID; or NULL. */
char *find_installed(pid_t pid, const char *name);
/* The same for a name in a SEC(), where LD_LIBRARY_PATH comes first. */
char *find_as_libbpf_does(const char *name);
