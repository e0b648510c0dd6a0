/* A file's unwind table: the rule at an address, and the bounds of functions that have no name. */
#pragma once

#include <gelf.h>
#include <stdint.h>

#include "symbol/unwind_rule.h"

struct eh_frame;

/* Reads the whole table, so that FD is not needed afterwards. NULL if it is not ELF. */
struct eh_frame *eh_frame_read(int fd);
void eh_frame_free(struct eh_frame *table);

/* TABLE may be NULL in these. The rule is the caller's to free; NULL if there is none. */
struct unwind_rule *eh_frame_rule(const struct eh_frame *table, uint64_t address);
/* The start of the function that holds ADDRESS, or 0. */
uint64_t eh_frame_function(struct eh_frame *table, uint64_t address);

/* Like eh_frame_rule(), for any table of libdw's. */
struct unwind_rule *cfi_rule(Dwarf_CFI *cfi, uint64_t address);
