/* Whether an open file is the one that a process mapped, and since when it has held those bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "model/tracking.h"

/* Tells whether a file was written to. */
struct stamp {
	off_t size;
	struct timespec modified;
	uint64_t ends; /* a hash of its first and last bytes, since a copy can keep the rest */
};

struct stamp stamp_of(int fd);
bool stamp_holds(const struct stamp *stamp, int fd);

/*
 * Whether FD has the inode of MAPPING, which is from /proc if SCANNED and else from a record. The
 * file may since have been overwritten, or its number reused: see file_settled_at().
 */
bool file_is_mapped(int fd, const struct tracking *mapping, bool scanned);
/* A time since which the file has not been written to. Any process that maps it since has this. */
uint64_t file_settled_at(int fd);
