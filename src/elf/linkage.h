/* What a file's dynamic linking tells: what it is, and what it calls in other files. */
#pragma once

#include "elf/binary.h"

bool binary_is_library(const struct binary *binary);
/* Whether it can start another process or program. */
bool binary_may_fork(const struct binary *binary);
/* Where the loader puts the address of the function NAME for this file's calls, or 0. */
uint64_t binary_import_slot(const struct binary *binary, const char *name);
