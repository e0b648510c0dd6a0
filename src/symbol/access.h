/* Opens files that belong to untrusted processes, and rations the descriptors that stay open. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/map.h"

/* A process's root directory. Wherever one is expected, NULL stands for perfgate's own. */
struct root;

/* The roots in use, so that a container costs one descriptor. A zeroed set is empty. */
struct roots {
	struct map by_identity;
};

/* Sets *ROOT to a new reference; false if the process has gone or no descriptor is to be had. */
bool root_of_process(struct roots *roots, uint32_t pid, struct root **root);
struct root *root_share(struct root *root);
void root_release(struct root *root);
/* Its directory, which it still owns; -1 for NULL. */
int root_descriptor(const struct root *root);

/*
 * These open an ordinary file for reading, or return a negative number, as in base/untrusted.h. No
 * link leads out of ROOT.
 */
int open_in_root(const struct root *root, const char *path, bool follow_last_link);
int open_in_process_root(uint32_t pid, const char *path, bool follow_last_link);

/* Claims a place for FD, which was just opened, to stay open. All symbolizers share the places. */
bool descriptor_claim(int fd);
/* Closes *FD, if it is open, and gives its place back. */
void descriptor_close(int *fd);

/* One of a file's times, on the clock of the records; negative if before boot. */
int64_t file_time(struct timespec time);
