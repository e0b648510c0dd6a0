/* Any bytes as a Go program's table and its functions' data, in a file that is otherwise sound. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "elf/go_table.h"

#define TABLE_ADDRESS 0x500000
#define TEXT_ADDRESS 0x400000
#define MAX_FUNCTIONS 16
#define SECTION_NAMES "\0.shstrtab\0.go.buildinfo\0.noptrdata\0.gopclntab"

struct go_file {
	Elf64_Ehdr header;
	Elf64_Shdr sections[5];
	char names[64];
	char build_info[64];
	uint64_t module[48];
	uint8_t table[4096];
};

#define SECTION(name, type, member, address, size)                                                 \
	{                                                                                          \
		name, type, SHF_ALLOC, address, offsetof(struct go_file, member),                  \
			.sh_size = (size)                                                          \
	}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_functions(const struct go_table *table)
{
	struct go_function function;
	struct go_function found;
	struct go_frame frames[4];

	for (size_t i = 0; i < MAX_FUNCTIONS && go_table_function(table, i, &function); i++) {
		const uint64_t address = function.start + function.size / 2;
		const size_t count =
			go_table_frames(table, &function, address, frames, ARRAY_SIZE(frames));

		if (go_table_find(table, address, &found) && address - found.start >= found.size)
			abort();
		go_table_frame_size(table, &function, address);
		for (size_t j = 0; j < count; j++) {
			free(go_shown_name(frames[j].function));
			free(go_shown_name(frames[j].file ?: ""));
		}
	}
	go_table_inlines(table, "main.inner");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size = MIN(size, sizeof(((struct go_file *)NULL)->table));

	struct go_file file = {
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT},
			   .e_shoff = offsetof(struct go_file, sections),
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = ARRAY_SIZE(file.sections),
			   .e_shstrndx = 1},
		.sections = {{},
			     SECTION(1, SHT_STRTAB, names, 0, sizeof(file.names)),
			     SECTION(11, SHT_PROGBITS, build_info, 0, sizeof(file.build_info)),
			     SECTION(25, SHT_PROGBITS, module, 0, sizeof(file.module)),
			     SECTION(36, SHT_PROGBITS, table, TABLE_ADDRESS, size)},
		.names = SECTION_NAMES,
		.build_info = {[32] = 6, 'g', 'o', '1', '.', '2', '6'},
		/* Its table, names and units; its records and functions; its text; their data. */
		.module = {TABLE_ADDRESS,
			   TABLE_ADDRESS + 72, [4] = TABLE_ADDRESS + 80, [13] = TABLE_ADDRESS,
			   size, [16] = TABLE_ADDRESS, [20] = TEXT_ADDRESS, TEXT_ADDRESS + 1,
			   TEXT_ADDRESS, [40] = TABLE_ADDRESS},
	};

	memcpy(file.table, data, size);
	elf_version(EV_CURRENT);

	Elf *elf = elf_memory((char *)&file, sizeof(file));
	struct go_table *table = go_table_read(elf);

	read_functions(table);
	go_table_free(table);
	elf_end(elf);
	return 0;
}
