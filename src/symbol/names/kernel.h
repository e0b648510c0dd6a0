/* Sites in the kernel, its modules and BPF programs, and what they say about a call chain. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "symbol/site.h"

struct kernel_code;

struct kernel_code *kernel_new(void);
void kernel_free(struct kernel_code *kernel);

struct resolved_site *kernel_site(struct kernel_code *kernel, uint64_t address, uint64_t time,
				  struct validity *validity);
/* Returns true if it freed sites. */
bool kernel_trim(struct kernel_code *kernel);

/*
 * CHAIN is innermost first. If it ran in an interrupt, shortens *COUNT to the interrupt's own
 * frames and says what the interrupt was for. Else returns NULL.
 */
const char *kernel_interrupt_of(const struct resolved_site *const *chain, size_t *count);
