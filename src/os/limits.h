/* The process's privileges and resource limits, and what to tell a user who has met one. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Like error_set(), followed by CODE's description and, for a privilege or a limit, the remedy. */
int error_with_remedy(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Fails, with the remedy, unless this process may load tracing programs. */
int require_tracing_privileges(struct error *error);

/* Fails, with the remedy, unless COUNT more files can be open at once. */
int require_descriptors(int count, struct error *error);

/* Raises the soft limits on open files and locked memory to the hard ones. Call it before threads
 * start. */
void raise_limits(void);
