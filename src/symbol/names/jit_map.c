#include "symbol/names/jit_map.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/memory.h"

/*
 * An entry is filed by its start, in buckets of the smallest of these widths that is no less than
 * its size. So an address has two buckets of each width to search, however entries overlap.
 */
enum {
	FIRST_WIDTH_BITS = 8,
	WIDTH_STEP_BITS = 4,
	LAST_WIDTH_BITS = 32
};
#define MAX_ENTRIES_SEARCHED 4096

struct jit_entry {
	struct jit_entry *older;
	uint64_t start;
	uint64_t size;
	uint64_t order;
	char name[];
};

static uint64_t bucket_key(uint64_t bucket, unsigned int width_bits)
{
	return bucket << FIRST_WIDTH_BITS | width_bits;
}

static void free_entries(struct jit_map *map)
{
	map_for_each(bucket, &map->buckets) {
		for (struct jit_entry *entry = bucket->value, *older; entry; entry = older) {
			older = entry->older;
			free(entry);
		}
	}
	map_free(&map->buckets);
	map->bytes = 0;
}

static void add_entry(struct jit_map *map, uint64_t start, uint64_t size, const char *name)
{
	const size_t bytes = sizeof(struct jit_entry) + strlen(name) + 1;
	unsigned int width_bits = FIRST_WIDTH_BITS;

	while (size > 1ULL << width_bits)
		width_bits += WIDTH_STEP_BITS;
	if (map->bytes + bytes > JIT_MAP_MAX_BYTES)
		free_entries(map);

	const uint64_t key = bucket_key(start >> width_bits, width_bits);
	struct jit_entry *entry = xmalloc(bytes);

	*entry = (struct jit_entry){map_get(&map->buckets, key), start, size, ++map->last_order};
	memcpy(entry->name, name, bytes - sizeof(*entry));
	map_put(&map->buckets, key, entry);
	map->bytes += bytes;
}

/* A number, with or without 0x, and the blanks that must follow it. */
static bool parse_field(char **at, uint64_t *number)
{
	if (!isxdigit((unsigned char)**at))
		return false;
	errno = 0;
	*number = strtoull(*at, at, 16);

	const size_t blanks = strspn(*at, " \t");

	*at += blanks;
	return blanks && !errno;
}

static void end_line(struct jit_map *map)
{
	size_t length = map->line_length;
	uint64_t start;
	uint64_t size;

	while (length && isspace((unsigned char)map->line[length - 1]))
		length--;
	map->line[length] = '\0';
	map->line_length = 0;

	char *at = map->line + strspn(map->line, " \t");

	if (parse_field(&at, &start) && parse_field(&at, &size) && *at && size &&
	    size <= 1ULL << LAST_WIDTH_BITS && start + size > start)
		add_entry(map, start, size, at);
}

void jit_map_feed(struct jit_map *map, const char *bytes, size_t size)
{
	while (size) {
		const char *newline = memchr(bytes, '\n', size);
		const size_t length = newline ? (size_t)(newline - bytes) : size;
		const size_t room = sizeof(map->line) - 1 - map->line_length;
		const size_t taken = length < room ? length : room;

		memcpy(map->line + map->line_length, bytes, taken);
		map->line_length += taken;
		if (!newline)
			return;
		end_line(map);
		bytes += length + 1;
		size -= length + 1;
	}
}

static const struct jit_entry *newest_in(const struct jit_entry *entry, uint64_t address)
{
	for (int searched = 0; entry && searched < MAX_ENTRIES_SEARCHED; searched++) {
		if (address - entry->start < entry->size)
			return entry;
		entry = entry->older;
	}
	return NULL;
}

const char *jit_map_find(const struct jit_map *map, uint64_t address)
{
	const struct jit_entry *best = NULL;

	for (unsigned int bits = FIRST_WIDTH_BITS; bits <= LAST_WIDTH_BITS;
	     bits += WIDTH_STEP_BITS) {
		for (uint64_t back = 0; back < 2; back++) {
			const uint64_t key = bucket_key((address >> bits) - back, bits);
			const struct jit_entry *entry =
				newest_in(map_get(&map->buckets, key), address);

			if (entry && (!best || entry->order > best->order))
				best = entry;
		}
	}
	return best ? best->name : NULL;
}

void jit_map_clear(struct jit_map *map)
{
	free_entries(map);
	map->line_length = 0;
}
