/* Which implementation an indirect function, such as glibc's strlen, stands for. */
#pragma once

#include "probe/functions.h"
#include "probe/search.h"

/*
 * Adds the implementations that the target's processes have chosen, and returns true. If none has
 * chosen yet, it adds all that the resolver could choose. The resolver is never run.
 */
bool ifunc_resolve(const struct file_search *search, struct binary *binary,
		   const struct function *resolver, struct functions *implementations);
