/* The variable that a name means at one place in the code. */
#pragma once

#include "elf/binary.h"

/*
 * Sets *ADDRESS for NAME as the code at SITE uses it. Returns 0, -ENOENT if no symbol has the name,
 * or -ENOTUNIQ if several do and nothing tells which.
 */
int variable_find(struct binary *binary, const char *name, uint64_t site, uint64_t *address);
