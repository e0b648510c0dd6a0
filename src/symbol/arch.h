#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "arch/elf.h"

static inline bool arch_is_native(Elf *elf)
{
	GElf_Ehdr header;

	return gelf_getehdr(elf, &header) && header.e_machine == ARCH_ELF_MACHINE &&
	       header.e_ident[EI_CLASS] == ELFCLASS64;
}
