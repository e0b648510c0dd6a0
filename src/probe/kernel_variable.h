/* The kernel's variables, of which its symbols give only the addresses. */
#pragma once

#include "base/error.h"
#include "elf/variable.h"

/* MODULE may be NULL. Fails with -ESRCH, and words for where it looked, if there is none. */
int kernel_variable_find(const char *module, const char *name, uint64_t *address,
			 struct variable_type *type, struct error *error);
