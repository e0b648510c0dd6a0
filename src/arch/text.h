/* The instructions of a file, read as they are needed, or of a copy of generated code. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TEXT_WINDOW_BYTES 512

struct segment {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

/* Set FD or COPY, and SEGMENT, and zero the rest. */
struct text {
	int fd;
	const uint8_t *copy;
	struct segment segment;
	uint64_t window_address;
	size_t window_size;
	uint8_t window[TEXT_WINDOW_BYTES];
};

/* Copies up to SIZE bytes, a small number, and zeroes the rest. Returns how many there were. */
size_t text_read(struct text *text, uint64_t address, uint8_t *bytes, size_t size);
/* For a larger piece. It zeroes nothing. */
size_t text_read_block(const struct text *text, uint64_t address, uint8_t *bytes, size_t size);
