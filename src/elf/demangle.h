/* C++ and Rust names as their authors wrote them. */
#pragma once

/* Longer names are cut here. */
#define MAX_NAME_BYTES 4096

/* A new string: without parameters or Rust's hash, or a copy of NAME if it is not mangled. */
char *demangle(const char *name);
/* The same with a C++ function's parameters, which tell overloads apart. */
char *demangle_signature(const char *name);
