/* BPF's walk of Python frames, run in the loader on a process's memory as it is now. */
#pragma once

#include "symbol/runtime/python/codes.h"

struct python_reader;

struct python_reader *python_reader_new(const struct runtime *runtime,
					const struct pg_python *python);

/* Each copy is empty after a failure, and lasts until the reader is used again or freed. */

/* The frames of a thread that is not running, without descriptions. */
struct python_copy python_read_thread(struct python_reader *reader, uint64_t thread_pointer);
/* The description of the code object that is at ADDRESS now. */
struct python_copy python_read_code(struct python_reader *reader, uint64_t address);
