/*
 * What "the same file" means. It is one version of one inode: file_is_same(). The rest of this
 * module answers the same question where a stat() of both sides is not to be had, or is not enough.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "model/tracking.h"

/* Whether both are one version of one file, even through two overlay mounts. */
bool file_is_same(const struct stat *a, const struct stat *b);
/* Whatever its version. The kernel keeps uprobes and leases by inode. */
bool file_is_same_inode(const struct stat *a, const struct stat *b);
/* The same, and nothing at all was done to it in between: not even a deletion. */
bool file_is_untouched(const struct stat *a, const struct stat *b);

/* Tells whether a file was written to, even after it has been deleted or renamed. */
struct file_stamp {
	struct stat status;
	uint64_t ends; /* a hash of its first and last bytes, since a copy can keep the rest */
};

struct file_stamp stamp_of(int fd);
bool stamp_holds(const struct file_stamp *stamp, int fd);

/*
 * Whether FD has the inode of MAPPING, which is from /proc if SCANNED and else from a record. The
 * file may since have been overwritten, or its number reused: see file_settled_at().
 */
bool file_is_mapped(int fd, const struct tracking *mapping, bool scanned);
/* A time since which the file has not been written to. Any process that maps it since has this. */
uint64_t file_settled_at(int fd);
