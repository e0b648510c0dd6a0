/*
 * A shell pattern, as an automaton that takes a byte in a few instructions and never goes back.
 * Bit N of a state says that the text so far can be the pattern's first N characters, stars aside.
 */
#pragma once

#include "abi.h"

#define PG_PATTERN_BITS 64
/* Of a cgroup's pattern. Their keys in pg_patterns count from 0; a condition's is a hash. */
#define PG_MAX_PATTERN_BLOCKS 16
#define PG_MAX_PATTERNS (PG_MAX_TRIGGERS * PG_MAX_TERMS + PG_MAX_PATTERN_BLOCKS)
/* A condition matches a text by no more than this. */
#define PG_MAX_MATCHED_BYTES 4096

/* A long pattern has several, and its bits carry from each to the next. */
struct pg_pattern {
	__u64 starts;
	__u64 stars; /* these bits stay, whatever the byte */
	__u64 ends;
	__u64 takes[256]; /* the bits that each byte moves on */
};

static inline __u64 pg_pattern_step(const struct pg_pattern *block, __u64 state, __u8 byte)
{
	return (state & block->takes[byte]) << 1 | (state & block->stars);
}

/* As that, but no star takes a slash. *CARRY comes from the block before, and goes to the next. */
static inline __u64 pg_path_step(const struct pg_pattern *block, __u64 state, __u8 byte,
				 __u64 *carry)
{
	const __u64 moving = state & block->takes[byte];
	const __u64 next = moving << 1 | *carry | (byte == '/' ? 0 : state & block->stars);

	*carry = moving >> (PG_PATTERN_BITS - 1);
	return next;
}
