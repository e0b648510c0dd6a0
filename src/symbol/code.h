/* What an ELF file and its debug files say about its code. */
#pragma once

#include <stdint.h>

#include "symbol/site.h"

struct code;

/*
 * Reads all that it needs, so that the file may change afterwards. NULL if FD is not ELF. PATH and
 * ROOT are as for debug_file_open().
 */
struct code *code_read(int fd, const char *path, int root);
void code_free(struct code *code);

/* A new site for OFFSET in the file. Without CODE, it is named by that offset. */
struct site *code_site(struct code *code, struct module *module, uint64_t offset, int root);
