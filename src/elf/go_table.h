/*
 * The tables that the Go runtime needs to walk its own stacks, and that stripping therefore leaves:
 * functions, lines, inlined calls and frame sizes.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The versions, 1.N, whose layouts are known. */
#define GO_OLDEST_VERSION 18
#define GO_NEWEST_VERSION 26

struct go_table;

/* Its strings last as long as its table. */
struct go_function {
	uint64_t start;
	uint32_t size;
	const char *name;
	bool is_outermost;
	bool switches_stacks; /* so its frame's size does not always lead to its caller */
	size_t record;
};

struct go_frame {
	const char *function;
	const char *file; /* or NULL */
	unsigned int line;
	bool is_wrapper; /* the compiler made it, and Go's own tracebacks leave it out */
};

/* The N of the Go 1.N that built ELF, or 0. */
unsigned int go_version_of(Elf *elf);

/* Copies what it needs. NULL unless ELF has a table: 64-bit, of Go 1.18 or later. */
struct go_table *go_table_read(Elf *elf);
void go_table_free(struct go_table *table);

/* TABLE may be NULL. False at the end, or for another's address, and where the table is damaged. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);

/* How far the stack pointer at ADDRESS is below its value at the function's entry, or -1. */
int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
			    uint64_t address);
/* Fills FRAMES, innermost first, and returns their number: from 1 to LIMIT. */
size_t go_table_frames(const struct go_table *table, const struct go_function *function,
		       uint64_t address, struct go_frame *frames, size_t limit);
/* Whether some call of the function NAME was inlined. */
bool go_table_inlines(const struct go_table *table, const char *name);

/* NAME as Go's own tools show it, with "[...]" for type arguments. To be freed. */
char *go_shown_name(const char *name);
