/* Recognises CPython's file, and knows where each version keeps things. */
#pragma once

#include "runtime/python.h"
#include "symbol/runtime/python/codes.h"
#include "symbol/runtime/runtime.h"

/* Its addresses are as the file is linked. */
struct python_build {
	struct runtime_build build;
	struct pg_python python;
	struct range state; /* _PyRuntime */
	struct python_codes codes;
};

/* As recognise() in struct runtime_ops. */
struct runtime_build *python_recognise(struct binary *binary);
/* That of Python 3.MINOR, or NULL. */
const struct pg_python_layout *python_layout(unsigned int minor);
