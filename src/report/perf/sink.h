/* Where perf.data's bytes go. A first pass only finds sizes, so a pipe works. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* Counts bytes, and writes them unless OUT is NULL. */
struct sink {
	FILE *out;
	uint64_t size;
};

static inline void sink_put(struct sink *sink, const void *bytes, size_t size)
{
	if (sink->out && size)
		fwrite(bytes, 1, size, sink->out);
	sink->size += size;
}

/* Takes an expression, so that a compound literal may stand in it. */
#define sink_value(sink, ...) sink_put(sink, &(__VA_ARGS__), sizeof(__VA_ARGS__))

/* perf refuses longer names. */
#define PERF_NAME_BYTES 1024

/* The size of TEXT with its terminator, cut to fit a record and padded to a multiple of 8. */
static inline size_t padded_size(const char *text)
{
	return (strnlen(text, PERF_NAME_BYTES - 1) / 8 + 1) * 8;
}

static inline void sink_text(struct sink *sink, const char *text)
{
	static const char zeros[8];
	const size_t length = strnlen(text, PERF_NAME_BYTES - 1);

	sink_put(sink, text, length);
	sink_put(sink, zeros, padded_size(text) - length);
}
