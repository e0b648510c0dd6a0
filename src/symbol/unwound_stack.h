/* A stack as it is being put together: its sites, and where their frames lay. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "symbol/site.h"

/* Kernel and user frames together; inlined ones do not count. */
#define MAX_STACK_DEPTH 1024

struct unwound_stack {
	size_t count;
	size_t kernel_count; /* of the sites, the first so many are the kernel's */
	enum cut_cause cut;
	bool ends_in_chain; /* its outermost frames are from the kernel's walk, or are missing */
	const struct resolved_site *sites[MAX_STACK_DEPTH]; /* innermost first */
	/* The stack pointer in each user frame; 0 in one from the kernel's walk. */
	uint64_t stack_pointers[MAX_STACK_DEPTH];
};
