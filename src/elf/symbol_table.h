/* The entries of a file's symbol tables, and the relocations that refer to them. */
#pragma once

#include "elf/file.h"

/* It points into the data of its file. A zeroed one is empty. */
struct symbol_table {
	Elf_Data *entries;
	const char *strings;
	size_t strings_size; /* up to the last terminator */
};

/* TYPE is SHT_SYMTAB or SHT_DYNSYM. Empty if it is missing, or it or its strings exceed LIMIT. */
struct symbol_table symbol_table_open(Elf *elf, GElf_Word type, uint64_t limit);
/* Fills ENTRY and gives its name, which may be empty. NULL past the end. */
const char *symbol_table_entry(const struct symbol_table *table, size_t index, GElf_Sym *entry);

/* Set the first three members, and zero the rest. */
struct relocations {
	Elf *elf;
	struct symbol_table symbols; /* the dynamic ones */
	const char *const *sections; /* ends with NULL */
	Elf_Data *data;
	int next;

	/* The one that was read last. */
	uint64_t slot;
	unsigned int type;
	int64_t addend;
	const char *symbol; /* empty if it has none */
};

bool relocations_next(struct relocations *relocations);
