/* HotSpot, the JVM of OpenJDK. */
#pragma once

#include "symbol/runtime/runtime.h"

extern const struct runtime_ops jvm_runtime;
