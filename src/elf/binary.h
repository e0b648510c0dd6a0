/* An open program or library for this machine: its segments, its symbols and how it is linked. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "elf/dwarf_file.h"
#include "elf/file.h"
#include "elf/eh_frame.h"
#include "elf/go_table.h"
#include "base/vec.h"

#define MAX_TABLE_BYTES (1ULL << 30)

struct range {
	uint64_t start;
	uint64_t end;
};

struct symbol {
	const char *name;    /* may end in "@VERSION" or "@@VERSION" */
	const char *version; /* from the dynamic table, or NULL */
	uint64_t address;
	uint64_t size;
	uint32_t source; /* the same for the static symbols of one source file; else 0 */
	uint8_t type;
	bool is_defined;
	bool is_old_version; /* not the one that a new program would link to */
};

struct binary {
	int fd;
	struct stat status;
	char *path; /* as the target sees it; escaped, for messages */
	pid_t pid;  /* a process in whose root it was found, or 0 */
	Elf *elf;
	GElf_Ehdr header;
	VEC(GElf_Phdr) segments; /* the loaded ones */

	/* Read when first needed. */
	bool has_symbols;
	VEC(struct symbol) symbols;
	struct binary *debug_file;
	bool has_dwarf;
	struct dwarf_file dwarf;
	bool has_eh_frame;
	struct eh_frame *eh_frame;
	bool has_go_table;
	struct go_table *go_table;
	uint8_t *far_targets; /* a bit for each byte of code: whether a long jump may land there */
};

/* Consumes FD. NULL unless it is a program or a library for this machine. */
struct binary *binary_new(int fd, const char *path, pid_t pid);
void binary_free(struct binary *binary);

static inline void cleanup_binary(struct binary **binary)
{
	binary_free(*binary);
}

bool binary_has_section(const struct binary *binary, const char *name);
/* A section's contents, or NULL if they are missing or too large to trust. */
Elf_Data *binary_data(const struct binary *binary, const char *name);
/* The INDEXth string of the dynamic section with this TAG, or NULL. */
const char *binary_dynamic_string(const struct binary *binary, int64_t tag, size_t index);

/* The file offset of ADDRESS, or 0 when it is not in a segment with all of FLAGS (PF_X...). */
uint64_t binary_offset(const struct binary *binary, uint64_t address, unsigned int flags);
bool binary_read(const struct binary *binary, uint64_t address, void *bytes, size_t size);

/* Where the dynamic table defines NAME; empty, at 0, if it does not. No other table is read. */
struct range binary_export(const struct binary *binary, const char *name);

/* Fills in the symbols, with those of its debug file if it is stripped. */
void binary_load_symbols(struct binary *binary);
/* Whether it has a symbol table that is damaged or larger than MAX_TABLE_BYTES. */
bool binary_has_unread_symbols(const struct binary *binary);
bool symbol_is_function(const struct symbol *symbol);

/* Its DWARF or its debug file's, without location lists; or NULL. It lasts as long as BINARY. */
Dwarf *binary_dwarf(struct binary *binary);

/* These last as long as BINARY, and may be NULL. */
struct eh_frame *binary_eh_frame(struct binary *binary);
const struct go_table *binary_go_table(struct binary *binary);
bool binary_is_go_code(struct binary *binary, uint64_t address);
/* The function, or the part of one, around ADDRESS; empty if unknown. */
struct range binary_function_at(struct binary *binary, uint64_t address);
bool binary_is_in_plt(const struct binary *binary, uint64_t address);

bool binary_is_library(const struct binary *binary);
/* Whether it can start another process or program. */
bool binary_may_fork(const struct binary *binary);
/* Where the loader puts the address of the function NAME for this file's calls, or 0. */
uint64_t binary_import_slot(const struct binary *binary, const char *name);
/* Whether the dynamic table has one of NAMES, a list that ends in NULL, as undefined. */
bool binary_imports(const struct binary *binary, const char *const *names);
/* All that the loader fills in, for relocations_next(). */
struct relocations binary_relocations(const struct binary *binary);

static inline bool range_holds(struct range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}
