/* What an ELF file and its debug files say about its code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "symbol/site.h"

struct code;

struct code_source {
	int fd;	  /* of the file; -1 if it has changed or gone */
	int root; /* as for debug_file_open() */
};

struct code_place {
	uint64_t offset; /* in the file */
	bool is_call; /* it is the byte before a return address, and not where an instruction starts
		       */
};

/* Reads all but the instructions, so that the file may change afterwards. NULL if it is not ELF. */
struct code *code_read(const struct code_source *source, const char *path);
void code_free(struct code *code);

/* A new site. Without CODE, it is named by its offset. */
struct site *code_site(struct code *code, struct module *module, struct code_place place,
		       const struct code_source *source);
