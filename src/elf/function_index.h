/* A file's functions by address, from its symbol tables and its PLT. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"

struct indexed_function {
	uint64_t start;
	const char *name; /* mangled, perhaps with @VERSION */
	uint32_t size;	  /* if not SIZED, the distance to the end of its section */
	uint16_t rank;	  /* among the names of one address, the lowest wins */
	bool sized;
	bool is_plt;
};

/* A zeroed one is empty. */
struct function_index {
	VEC(struct indexed_function) symbols;
	struct string_list string_tables;
};

/* Copies what it needs from ELF. Call function_index_sort() after the last file. */
void function_index_add(struct function_index *index, Elf *elf);
void function_index_sort(struct function_index *index);
void function_index_free(struct function_index *index);

/* The symbol that covers ADDRESS, or NULL. One that is not sized may end before ADDRESS. */
const struct indexed_function *function_index_find(const struct function_index *index,
						   uint64_t address);
/* The name to show, to be freed; NULL for a PLT entry whose target is unknown. */
char *indexed_function_name(const struct indexed_function *symbol);
