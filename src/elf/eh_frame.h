/* A file's .eh_frame, which even a stripped one keeps: its unwind rules and its functions. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

struct eh_frame;

/* A function, or a part of one. */
struct eh_function {
	uint64_t start;
	uint32_t size;
	bool has_handlers; /* of exceptions */
};

struct eh_functions {
	VEC(struct eh_function) all; /* by start */
};

/* Reads the whole table, so that FD is not needed afterwards. NULL if it is not ELF. */
struct eh_frame *eh_frame_read(int fd);

/* In all of these, TABLE may be NULL. */
void eh_frame_free(struct eh_frame *table);
/* To be freed, before TABLE is; NULL if there is none. */
Dwarf_Frame *eh_frame_rule(const struct eh_frame *table, uint64_t address);
const struct eh_functions *eh_frame_functions(struct eh_frame *table);
/* The one that holds ADDRESS, or NULL. */
const struct eh_function *eh_frame_function(struct eh_frame *table, uint64_t address);
