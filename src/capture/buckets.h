/*
 * A histogram as a blob. For each bucket that has windows: how many buckets were skipped to reach
 * it, and its count, both as unsigned LEB128.
 */
#pragma once

#include "model/histogram.h"

#include <stdbool.h>
#include <stddef.h>

struct packed_buckets {
	size_t size;
	unsigned char bytes[PG_BUCKETS * 12];
};

void buckets_pack(const uint64_t buckets[static PG_BUCKETS], struct packed_buckets *packed);

/* Starts with only `at` and `left` set. */
struct bucket_cursor {
	const unsigned char *at;
	size_t left;
	unsigned int next;
	bool is_malformed;
};

/* False at the end, or at bytes that no writer makes. */
bool buckets_next(struct bucket_cursor *cursor, uint32_t *bucket, uint64_t *count);
