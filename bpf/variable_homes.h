/* How BPF finds a variable of the target that is not in the file of the probe that reads it. */
#pragma once

#include "abi.h"

#define PG_MAX_HOMES 4096

enum pg_home_kind {
	PG_HOME_PROGRAM, /* the offset is the variable's, from the start of the code */
	PG_HOME_LIBRARY, /* the same, from where the library is loaded */
	PG_HOME_LINKED,	 /* a program without it: that of DT_DEBUG, which leads to its libraries */
};

/* What one file has to do with one variable. */
struct pg_home {
	__s64 offset;
	enum pg_home_kind kind;
};

/* Of a version of a file. Unlike its inode's number, these are the same through an overlay. */
static inline __u64 pg_home_key(__u32 variable, __u64 size, __u64 seconds, __u32 nanoseconds)
{
	return (size * 0x9e3779b97f4a7c15ULL ^ (seconds << 30 | nanoseconds)) * PG_MAX_VARIABLES +
	       variable;
}
