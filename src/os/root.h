/* Opens files as another process sees them, and rations the descriptors that stay open for that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/map.h"

/* A process's root directory. Wherever one is expected, NULL stands for perfgate's own. */
struct process_root;

/* The roots in use, so that a container costs one descriptor. A zeroed set is empty. */
struct process_roots {
	struct map by_identity;
};

/* Sets *ROOT to a new reference; false if the process has gone or no descriptor is to be had. */
bool root_of_process(struct process_roots *roots, uint32_t pid, struct process_root **root);
struct process_root *root_share(struct process_root *root);
void root_release(struct process_root *root);
/* Its directory, which it still owns; -1 for NULL. */
int root_descriptor(const struct process_root *root);

/* A descriptor of the root directory of a process, or -1 with errno set. */
int open_process_root(uint32_t pid);

/* These are like untrusted_open_in(). */
int open_in_root(const struct process_root *root, const char *path, bool follow_last_link);
int open_in_process_root(uint32_t pid, const char *path, bool follow_last_link);
/* Pid 0 is perfgate, for which PATH may be relative. */
int file_open_in(pid_t pid, const char *path);

/* Claims a place for FD, which was just opened, to stay open. All threads share the places. */
bool descriptor_claim(int fd);
/* Closes *FD, if it is open, and gives its place back. */
void descriptor_close(int *fd);
