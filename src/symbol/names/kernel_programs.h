/*
 * The BPF programs and trampolines that the kernel has announced. They are the same for every rule,
 * so the process has one table, which any thread may use.
 */
#pragma once

#include "model/tracking.h"
#include "symbol/site.h"

/* Takes a TRACKING_KERNEL_CODE record. */
void kernel_programs_add(const struct tracking *record);
/* Some from before TIME are missing, and only kallsyms has those. */
void kernel_programs_note_gap(uint64_t time);
uint64_t kernel_programs_complete_since(void);
/* Grows with each that is added. */
uint64_t kernel_programs_version(void);

/* Addresses are soon reused, so the TIME matters. Returns a name to free, or NULL. */
char *kernel_programs_find(uint64_t address, uint64_t time, struct validity *validity);
