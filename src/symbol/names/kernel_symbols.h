/* The kernel's functions by address: one immutable table, which all symbolizers share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "os/kallsyms.h"

struct kernel_symbols;

struct kernel_symbol {
	const char *name;
	const char *module; /* "[ext4]", or NULL for the kernel itself */
};

/* A reference to the shared table, which is read anew if it is older than READ_SINCE. */
struct kernel_symbols *kernel_symbols_get(uint64_t read_since);
/* A table of one's own. */
struct kernel_symbols *kernel_symbols_parse(struct kallsyms *list);
void kernel_symbols_release(struct kernel_symbols *table);

/* True if modules were loaded or unloaded since TABLE was read. */
bool kernel_symbols_is_stale(const struct kernel_symbols *table);
/* The address of _text; 0 if the kernel hides its addresses. */
uint64_t kernel_symbols_base(const struct kernel_symbols *table);
bool kernel_symbols_find(const struct kernel_symbols *table, uint64_t address,
			 struct kernel_symbol *symbol);
