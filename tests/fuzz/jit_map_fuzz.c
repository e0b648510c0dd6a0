/* A JIT map gives the same names however its bytes are split between reads. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "symbol/names/jit_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xcalloc(size + 1, 1);
	const size_t step = 1 + size % 13;
	struct jit_map whole = {0};
	struct jit_map pieces = {0};

	memcpy(text, data, size);
	jit_map_feed(&whole, text, size);
	for (size_t at = 0; at < size; at += step)
		jit_map_feed(&pieces, text + at, size - at < step ? size - at : step);

	for (const char *line = text; line; line = strchr(line + 1, '\n')) {
		const uint64_t address = strtoull(line, NULL, 16);
		const char *name = jit_map_find(&whole, address);

		if (strcmp(name ?: "", jit_map_find(&pieces, address) ?: "") != 0 ||
		    (name && (!*name || strchr(name, '\n'))))
			abort();
		if (!*line)
			break;
	}
	jit_map_clear(&whole);
	jit_map_clear(&pieces);
	return 0;
}
