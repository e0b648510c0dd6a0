#include "symbol/text.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "symbol/arch.h"
#include "base/vec.h"

#define MAX_SEARCHED_BYTES (64U << 20)
#define BLOCK_BYTES (64U << 10)

static size_t read_block(const struct text *text, uint64_t address, uint8_t *bytes, size_t size)
{
	const uint64_t into = address - text->segment.address;

	if (into >= text->segment.size)
		return 0;

	const ssize_t count = pread(text->fd, bytes, MIN(size, text->segment.size - into),
				    (off_t)(text->segment.offset + into));

	return count > 0 ? count : 0;
}

size_t text_read(struct text *text, uint64_t address, uint8_t *bytes, size_t size)
{
	if (address < text->window_address ||
	    address - text->window_address > text->window_size - MIN(size, text->window_size) ||
	    text->window_size < size) {
		text->window_address = address;
		text->window_size = read_block(text, address, text->window, sizeof(text->window));
	}

	const size_t into = address - text->window_address;
	const size_t count = MIN(size, text->window_size - into);

	memset(bytes, 0, size);
	memcpy(bytes, text->window + into, count);
	return count;
}

void text_find_starts(const struct text *text, struct function_starts *starts)
{
	const uint64_t first = text->segment.address;
	const uint64_t size = MIN(text->segment.size, MAX_SEARCHED_BYTES);
	auto_free uint8_t *block = xmalloc(BLOCK_BYTES + CODE_REFERENCE_BYTES);
	auto_free uint8_t *seen = xcalloc(size / 8 + 1, 1);

	for (uint64_t at = 0; at < size; at += BLOCK_BYTES) {
		const size_t count =
			read_block(text, first + at, block, BLOCK_BYTES + CODE_REFERENCE_BYTES);

		for (size_t i = 0; i + CODE_REFERENCE_BYTES <= count; i++) {
			const uint64_t target = arch_code_reference(block + i, first + at + i);
			const uint64_t into = target - first;

			if (!target || into >= size || seen[into / 8] & 1 << into % 8)
				continue;
			seen[into / 8] |= 1 << into % 8;
			vec_push(&starts->all, (struct function_start){target});
		}
	}
	sort_by_start(&starts->all);
}
