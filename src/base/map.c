#include "base/map.h"

#include <string.h>

#include "base/memory.h"

uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL + 1;
	hash ^= hash >> 32;
	hash *= 0xd6e8feb86659fd93ULL;
	return hash ^ hash >> 32;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
	const unsigned char *at = bytes;
	uint64_t word;

	hash = hash_mix(hash, size);
	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_mix(hash, word);
	}
	if (!size)
		return hash;
	word = 0;
	memcpy(&word, at, size);
	return hash_mix(hash, word);
}

static size_t home_of(const struct map *map, uint64_t key)
{
	return hash_mix(0, key) & (map->capacity - 1);
}

static struct map_entry *find(const struct map *map, uint64_t key)
{
	size_t at = home_of(map, key);

	while (map->entries[at].value && map->entries[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->entries[at];
}

static void grow(struct map *map)
{
	struct map old = *map;

	map->capacity = old.capacity ? old.capacity * 2 : 16;
	map->entries = xcalloc(map->capacity, sizeof(*map->entries));
	map_for_each(entry, &old)
		*find(map, entry->key) = *entry;
	free(old.entries);
}

void *map_get(const struct map *map, uint64_t key)
{
	return map->count ? find(map, key)->value : NULL;
}

void map_put(struct map *map, uint64_t key, void *value)
{
	if ((map->count + 1) * 4 > map->capacity * 3)
		grow(map);

	struct map_entry *entry = find(map, key);

	map->count += !entry->value;
	*entry = (struct map_entry){key, value};
}

void *map_remove(struct map *map, uint64_t key)
{
	if (!map->count)
		return NULL;

	const size_t mask = map->capacity - 1;
	size_t hole = find(map, key) - map->entries;
	void *value = map->entries[hole].value;

	if (!value)
		return NULL;
	/* Close the hole, so that no search stops short of its entry. */
	for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
		if (((at - home_of(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
			map->entries[hole] = map->entries[at];
			hole = at;
		}
	}
	map->entries[hole].value = NULL;
	map->count--;
	return value;
}

void map_free(struct map *map)
{
	free(map->entries);
	*map = (struct map){0};
}

struct map_entry *map_next(const struct map *map, struct map_entry *after)
{
	for (size_t at = after ? after - map->entries + 1 : 0; at < map->capacity; at++)
		if (map->entries[at].value)
			return &map->entries[at];
	return NULL;
}

uint64_t hash_text(uint64_t hash, const char *text)
{
	return text ? hash_bytes(hash, text, strlen(text)) : hash_mix(hash, UINT64_MAX);
}
