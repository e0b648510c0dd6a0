/* CPython, as a runtime. */
#pragma once

#include "symbol/runtime/runtime.h"

extern const struct runtime_ops python_runtime;
