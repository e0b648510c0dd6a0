/* Go, as a runtime. Its frames are named from its file, in names/go_code.c. */
#pragma once

#include "symbol/runtime/runtime.h"

extern const struct runtime_ops go_runtime;
