/* The names in a JIT map: lines of "START SIZE NAME", in hexadecimal, where later lines win. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "elf/demangle.h"
#include "base/map.h"

/* Past this, the names so far are dropped, to make room for newer ones. */
#define JIT_MAP_MAX_BYTES (64U << 20)

/* A zeroed one is empty. */
struct jit_map {
	struct map buckets;
	uint64_t last_order;
	size_t bytes;
	/* The line that has not ended yet. What does not fit is dropped. */
	size_t line_length;
	char line[MAX_NAME_BYTES];
};

/* Takes the file's next bytes, which may end anywhere. Bad lines are skipped. */
void jit_map_feed(struct jit_map *map, const char *bytes, size_t size);
/* NULL, or a name that lasts until MAP next changes. */
const char *jit_map_find(const struct jit_map *map, uint64_t address);
/* Leaves MAP empty. */
void jit_map_clear(struct jit_map *map);
