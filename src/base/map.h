/* A hash table from 64-bit keys to non-NULL pointers. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
	uint64_t key;
	void *value;
};

struct map {
	struct map_entry *entries;
	size_t count;
	size_t capacity;
};

void *map_get(const struct map *map, uint64_t key);
void map_put(struct map *map, uint64_t key, void *value);
/* Returns the value that was there, or NULL. */
void *map_remove(struct map *map, uint64_t key);
/* Frees the table, not the values, and leaves the map empty. */
void map_free(struct map *map);

/* The first used entry after AFTER (NULL: from the start), or NULL. */
struct map_entry *map_next(const struct map *map, struct map_entry *after);

/* The body must not add or remove entries. */
#define map_for_each(entry, map)                                                                   \
	for (struct map_entry * (entry) = map_next(map, NULL); (entry);                            \
	     (entry) = map_next(map, entry))

/* For a map whose values are numbers, such as row ids or array indexes. */
static inline bool numbers_get(const struct map *map, uint64_t key, uint64_t *number)
{
	const uintptr_t stored = (uintptr_t)map_get(map, key);

	*number = stored - 1;
	return stored != 0;
}

/* NUMBER is less than UINT64_MAX. */
static inline void numbers_put(struct map *map, uint64_t key, uint64_t number)
{
	map_put(map, key, (void *)(uintptr_t)(number + 1)); /* NOLINT(performance-no-int-to-ptr) */
}

uint64_t hash_mix(uint64_t hash, uint64_t value);
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);
/* TEXT may be NULL. */
uint64_t hash_text(uint64_t hash, const char *text);
