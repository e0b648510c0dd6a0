/* Whether a function has calls that no probe can see, because the compiler inlined them. */
#pragma once

#include "elf/binary.h"

/* In the unit that holds the function at ADDRESS. 0 also where no debug data can tell. */
size_t count_inlined_calls(struct binary *binary, uint64_t address);
