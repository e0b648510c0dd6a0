/* An untrusted file's .eh_frame, which even a stripped one keeps: its rules and its functions. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

/* A function, or a part of one. */
struct elf_frame {
	uint64_t start;
	uint32_t size;
	bool has_handlers; /* of exceptions */
};

/* A zeroed one is empty. */
struct elf_frames {
	VEC(struct elf_frame) all; /* by start */
};

/* For dwarf_cfi_end() to free. NULL if there are none, or too many. FD is the file of ELF. */
Dwarf_CFI *elf_frames_rules(Elf *elf, int fd);
void elf_frames_list(Elf *elf, struct elf_frames *frames);
/* The one that holds ADDRESS, or NULL. */
const struct elf_frame *elf_frames_find(const struct elf_frames *frames, uint64_t address);
