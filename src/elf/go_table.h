/* The table of functions that the Go runtime needs, and that stripping therefore leaves. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct go_table {
	const char *names;
	size_t names_size;
	const uint8_t *functions;
	size_t functions_size;
	size_t count;
	uint64_t text;
};

struct go_function {
	uint64_t start;
	uint32_t size;
	uint32_t name_offset;
};

/* TABLE points into the data of ELF. False unless it has one: 64-bit, of Go 1.18 or later. */
bool go_table_open(struct go_table *table, Elf *elf);
/* False at the end, and where the table is damaged. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function);
