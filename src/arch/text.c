#include "arch/text.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

size_t text_read_block(const struct text *text, uint64_t address, uint8_t *bytes, size_t size)
{
	const uint64_t into = address - text->segment.address;

	if (into >= text->segment.size)
		return 0;
	size = MIN(size, text->segment.size - into);
	if (text->copy) {
		memcpy(bytes, text->copy + text->segment.offset + into, size);
		return size;
	}

	const ssize_t count = pread(text->fd, bytes, size, (off_t)(text->segment.offset + into));

	return count > 0 ? count : 0;
}

size_t text_read(struct text *text, uint64_t address, uint8_t *bytes, size_t size)
{
	if (address < text->window_address ||
	    address - text->window_address > text->window_size - MIN(size, text->window_size) ||
	    text->window_size < size) {
		text->window_address = address;
		text->window_size =
			text_read_block(text, address, text->window, sizeof(text->window));
	}

	const size_t into = address - text->window_address;
	const size_t count = MIN(size, text->window_size - into);

	memset(bytes, 0, size);
	memcpy(bytes, text->window + into, count);
	return count;
}
