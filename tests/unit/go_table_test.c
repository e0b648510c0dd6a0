/* Reads the table of functions of a real Go program, changed as newer linkers write it. */
#include "named_stack.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "elf/file.h"
#include "elf/go_table.h"

#define TEXT_IN_HEADER 24

/* Where its first function starts. */
static uint64_t text_of(int fd)
{
	auto_elf Elf *elf = elf_file_open(fd);
	struct go_table *table = go_table_read(elf);
	struct go_function first;
	const uint64_t start = go_table_function(table, 0, &first) ? first.start : 0;

	go_table_free(table);
	return start;
}

static void clear(int fd, const char *section, uint64_t offset, size_t size)
{
	auto_elf Elf *elf = elf_file_open(fd);
	GElf_Shdr header;

	assert_non_null(elf_file_section(elf, section, &header));
	size = size ?: header.sh_size;

	auto_free char *zeros = xcalloc(size, 1);

	assert_int_equal(pwrite(fd, zeros, size, header.sh_offset + offset), size);
}

/* Go 1.26 leaves the address out. An older runtime checks it, so this copy could not be run. */
static void the_text_is_found_without_the_headers_word(void **state)
{
	auto_close int original = open("/usr/bin/gofmt", O_RDONLY);
	auto_close int fd = memfd_create("gofmt", 0);

	(void)state;
	if (original < 0)
		skip();
	assert_true(sendfile(fd, original, NULL, 1 << 30) > 0);

	const uint64_t text = text_of(fd);

	assert_int_not_equal(text, 0);
	clear(fd, ".gopclntab", TEXT_IN_HEADER, sizeof(text));
	assert_int_equal(text_of(fd), text);
	/* It is not guessed. */
	clear(fd, ".noptrdata", 0, 0);
	assert_int_equal(text_of(fd), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_text_is_found_without_the_headers_word),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
