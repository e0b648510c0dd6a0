/* Names an address in Go code, and finds its unwind rule, from the runtime's own tables. */
#pragma once

#include "elf/go_table.h"
#include "symbol/site.h"

/*
 * A new site at OFFSET in its file, or NULL if ADDRESS is not in Go code. IS_CALL is as in struct
 * code_place.
 */
struct resolved_site *go_code_site(const struct go_table *table, struct module *module,
				   uint64_t offset, uint64_t address, bool is_call);
