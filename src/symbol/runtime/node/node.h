/* Node, and the JavaScript that V8 runs in it. */
#pragma once

#include "symbol/runtime/runtime.h"

extern const struct runtime_ops node_runtime;
