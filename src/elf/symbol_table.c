#include "elf/symbol_table.h"

#include <limits.h>
#include <string.h>

struct symbol_table symbol_table_open(Elf *elf, GElf_Word type, uint64_t limit)
{
	GElf_Shdr header;
	Elf_Data *entries =
		elf_file_data_within(elf_file_section_of_type(elf, type, &header), limit);
	const Elf_Data *strings =
		entries ? elf_file_data_within(elf_getscn(elf, header.sh_link), limit) : NULL;

	if (!strings)
		return (struct symbol_table){0};

	const char *first = strings->d_buf;
	const char *last = memrchr(first, '\0', strings->d_size);

	return (struct symbol_table){entries, first, last ? last + 1 - first : 0};
}

const char *symbol_table_entry(const struct symbol_table *table, size_t index, GElf_Sym *entry)
{
	if (index > INT_MAX || !gelf_getsym(table->entries, (int)index, entry))
		return NULL;
	return entry->st_name < table->strings_size ? table->strings + entry->st_name : "";
}

bool relocations_next(struct relocations *relocations)
{
	GElf_Rela entry;
	GElf_Sym symbol;

	while (!gelf_getrela(relocations->data, relocations->next++, &entry)) {
		if (!*relocations->sections)
			return false;
		relocations->data = elf_file_data(
			elf_file_section(relocations->elf, *relocations->sections++, NULL));
		relocations->next = 0;
	}

	const size_t index = GELF_R_SYM(entry.r_info);
	const char *name = index ? symbol_table_entry(&relocations->symbols, index, &symbol) : NULL;

	relocations->slot = entry.r_offset;
	relocations->type = GELF_R_TYPE(entry.r_info);
	relocations->addend = entry.r_addend;
	relocations->symbol = name ?: "";
	return true;
}
