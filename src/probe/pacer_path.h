/* The kernel code that perfgate's own timer, wake-ups or output can run, or deadlock with. */
#pragma once

#include <stdbool.h>

bool tracepoint_is_on_pacer_path(const char *category, const char *name);
bool function_is_on_pacer_path(const char *name);
