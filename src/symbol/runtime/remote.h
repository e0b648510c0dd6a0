/* Bounded reads of a runtime's memory, and of copies of it. What is out of reach reads as zero. */
#pragma once

#include <string.h>
#include <sys/param.h>

#include "arch/machine.h"
#include "symbol/runtime/runtime.h"

static inline uint64_t remote_word(const struct runtime *runtime, uint64_t address)
{
	uint64_t value;

	return runtime_read(runtime, address, &value, sizeof(value)) ? value : 0;
}

static inline uint32_t remote_u32(const struct runtime *runtime, uint64_t address)
{
	uint32_t value;

	return runtime_read(runtime, address, &value, sizeof(value)) ? value : 0;
}

static inline uint16_t remote_u16(const struct runtime *runtime, uint64_t address)
{
	uint16_t value;

	return runtime_read(runtime, address, &value, sizeof(value)) ? value : 0;
}

/* For the caller to free. NULL if SIZE is over LIMIT, or any of it cannot be read. */
static inline void *remote_copy(const struct runtime *runtime, uint64_t address, uint64_t size,
				size_t limit)
{
	auto_free void *copy = size <= limit ? xmalloc(size + 1) : NULL;

	return copy && runtime_read(runtime, address, copy, size) ? take(copy) : NULL;
}

/* A C string, cut to SIZE. It may end just before memory that cannot be read. */
static inline bool remote_string(const struct runtime *runtime, uint64_t address, char *text,
				 size_t size)
{
	const size_t in_page = MIN(size - 1, PAGE_BYTES - address % PAGE_BYTES);

	memset(text, 0, size);
	return runtime_read(runtime, address, text, in_page) &&
	       (strlen(text) < in_page ||
		runtime_read(runtime, address + in_page, text + in_page, size - 1 - in_page));
}

struct bytes {
	const uint8_t *data;
	size_t size;
};

/* Empty unless it lies wholly within ALL. */
static inline struct bytes bytes_part(struct bytes all, uint64_t offset, uint64_t size)
{
	if (!size || offset > all.size || size > all.size - offset)
		return (struct bytes){0};
	return (struct bytes){all.data + offset, size};
}

/* Takes the first byte off. */
static inline uint8_t bytes_next(struct bytes *bytes)
{
	if (!bytes->size)
		return 0;
	bytes->size--;
	return *bytes->data++;
}

/* WIDTH is at most 8. */
static inline uint64_t bytes_number(struct bytes all, uint64_t offset, size_t width)
{
	const struct bytes part = bytes_part(all, offset, width);
	uint64_t value = 0;

	if (part.size)
		memcpy(&value, part.data, width);
	return value;
}

#define bytes_word(all, offset) bytes_number(all, offset, sizeof(uint64_t))
#define bytes_u32(all, offset) ((uint32_t)bytes_number(all, offset, sizeof(uint32_t)))
#define bytes_u16(all, offset) ((uint16_t)bytes_number(all, offset, sizeof(uint16_t)))
