/* Compiles shell patterns for BPF. They match bytes, as fnmatch() does in the C locale. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "pattern.h"

/* It matches what any of its patterns does. A zeroed one has none. */
struct automaton {
	VEC(struct pg_pattern) blocks;
	size_t bits; /* in use: for each pattern, one more than its shortest text has bytes */
};

/* With IS_PATH only a slash matches a slash. Returns what is wrong with PATTERN, or NULL. */
const char *automaton_add(struct automaton *automaton, const char *pattern, bool is_path);
void automaton_free(struct automaton *automaton);

/* A condition's, in pg_patterns. */
uint64_t pattern_key(const char *pattern);
