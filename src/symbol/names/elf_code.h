/* Names an address in an ELF file, and finds its unwind rule, with the help of debug files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "symbol/site.h"

struct elf_code;

struct code_source {
	int fd;	  /* of the file; -1 if it has changed or gone */
	int root; /* as for debug_file_open() */
};

struct code_place {
	uint64_t offset; /* in the file */
	bool is_call;	 /* it is the byte before a return address, not an instruction's first */
};

/* Reads all but the instructions, so that the file may change afterwards. NULL if it is not ELF. */
struct elf_code *elf_code_read(const struct code_source *source, const char *path);
void elf_code_free(struct elf_code *code);

/* A new site. Without CODE, it is named by its offset. */
struct resolved_site *elf_code_site(struct elf_code *code, struct module *module,
				    struct code_place place, const struct code_source *source);
