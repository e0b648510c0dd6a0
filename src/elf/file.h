/*
 * Reads the sections, build ids, symbols and relocations of untrusted ELF files through libelf,
 * within bounds. Nothing is mapped, so a file that shrinks gives a failed read and not a signal.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* The most that is read of one table of symbols, strings, relocations or unwind rules. */
#define ELF_MAX_TABLE_BYTES (256ULL << 20)

struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[64];
};

/* NULL unless FD, which may be negative, holds an ELF file whose headers are safe to read. */
Elf *elf_file_open(int fd);

static inline void cleanup_elf(Elf **elf)
{
	elf_end(*elf);
}

#define auto_elf auto_with(cleanup_elf)

/* Whether its code is for this machine. */
bool elf_file_is_native(Elf *elf);
bool elf_file_is_go(Elf *elf);
bool elf_file_has_dwarf(Elf *elf);

/* Both return NULL if there is no such section, and else fill HEADER, which may be NULL. */
Elf_Scn *elf_file_section(Elf *elf, const char *name, GElf_Shdr *header);
Elf_Scn *elf_file_section_of_type(Elf *elf, GElf_Word type, GElf_Shdr *header);
/* Never NULL. */
const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header);
/* NULL if SECTION is NULL, empty, compressed, unreadable or larger than LIMIT. */
Elf_Data *elf_file_data_within(Elf_Scn *section, uint64_t limit);

static inline Elf_Data *elf_file_data(Elf_Scn *section)
{
	return elf_file_data_within(section, ELF_MAX_TABLE_BYTES);
}

struct build_id elf_file_build_id(Elf *elf);
/* Finds the build id among ELF notes. */
struct build_id build_id_in_notes(const uint8_t *notes, size_t size);
bool build_id_equal(const struct build_id *left, const struct build_id *right);
/* Hexadecimal, to be freed; NULL if there is no id. */
char *build_id_text(const struct build_id *id);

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
