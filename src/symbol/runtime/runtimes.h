/* The table of runtimes: which one a file holds, and the lives of builds and runtimes. */
#pragma once

#include "symbol/runtime/runtime.h"

/* False for a file that need not be opened to know that it holds none. */
bool runtime_may_be_in(const char *path);
/* NULL if BINARY, which may be NULL, holds none. */
struct runtime_build *runtime_recognise(struct binary *binary);
/* NULL is allowed. */
void runtime_build_release(struct runtime_build *build);

static inline void cleanup_build(struct runtime_build **build)
{
	runtime_build_release(*build);
}

/* Sets the roles in LOCATION, which is in a file that holds BUILD, or else NULL. */
void runtime_mark_frames(const struct runtime_build *build, struct location *location);

/* BUILD has no refusal. */
struct runtime *runtime_open(struct runtime_build *build, uint32_t pid, uint64_t bias);
/* Has BPF copy what it needs, through the map pg_runtimes. Returns 0 or a negative errno. */
int runtime_tell_bpf(struct runtime *runtime, int map_fd);
/* NULL is allowed. */
void runtime_close(struct runtime *runtime);
