/* What linkers make for this machine: PLT entries and notes. The numbers are in machine.h. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/machine.h"

/* Of the PLT entry, or the header, that CODE begins with. DECLARED is the section's own word. */
size_t arch_plt_entry_size(const uint8_t *code, size_t size, size_t declared);
/* The GOT slot through which the PLT entry at ADDRESS jumps, or 0. */
uint64_t arch_plt_slot(const uint8_t *code, size_t size, uint64_t address);
/* The start of the PLT entry whose jump ends at END. */
uint64_t arch_plt_entry(uint64_t end);
/* Whether CODE only marks a place where indirect jumps may land. */
bool arch_is_landing_pad(const uint8_t code[LANDING_PAD_BYTES]);
/* Whether a file with these GNU property notes may run with a shadow stack here. */
bool arch_may_use_shadow_stack(const uint8_t *notes, size_t size);
