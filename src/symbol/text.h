/* The instructions of a file, read as they are needed, and where its functions seem to start. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"

#define TEXT_WINDOW_BYTES 512

struct segment {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

/* Set FD and SEGMENT, and zero the rest. */
struct text {
	int fd;
	struct segment segment;
	uint64_t window_address;
	size_t window_size;
	uint8_t window[TEXT_WINDOW_BYTES];
};

/* Copies up to SIZE bytes, a small number, and zeroes the rest. Returns how many there were. */
size_t text_read(struct text *text, uint64_t address, uint8_t *bytes, size_t size);

struct function_start {
	uint64_t start;
};

/* A zeroed one is empty. */
struct function_starts {
	VEC(struct function_start) all; /* in order */
};

/*
 * Lists the places that the code calls or takes the address of. It goes by bytes and not by
 * instructions, which is fast but lets a few false ones in.
 */
void text_find_starts(const struct text *text, struct function_starts *starts);
