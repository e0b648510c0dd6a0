/* Changes to an ELF file that no linker would make, and their cost. Include it after cmocka. */
#pragma once

#include <fcntl.h>

#include "elf/file.h"
#include "os/files.h"

/* The file grows by a hole of 2 GiB, so that the section still lies within it. */
static inline void resize_section(int fd, const char *name, uint64_t size)
{
	auto_elf Elf *elf = elf_file_open(fd);
	GElf_Shdr section = {0};
	GElf_Ehdr header;
	const size_t index = elf_ndxscn(elf_file_section(elf, name, &section));

	/* A build without -g has no debug sections. */
	if (!index && strstr(name, ".debug"))
		return;
	assert_true(index);
	assert_non_null(gelf_getehdr(elf, &header));

	const off_t at = (off_t)(header.e_shoff + index * sizeof(section));

	section.sh_size = size;
	assert_int_equal(ftruncate(fd, 2L << 30), 0);
	assert_int_equal(pwrite(fd, &section, sizeof(section), at), sizeof(section));
}

static inline uint64_t bytes_read(void)
{
	auto_free char *text = file_read_at(AT_FDCWD, "/proc/self/io", 4096);

	assert_non_null(text);
	return strtoull(text + strlen("rchar:"), NULL, 10);
}
