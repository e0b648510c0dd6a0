/* Finds the files that hold a probe, among those that a target runs or could run. */
#pragma once

#include "elf/binary.h"
#include "probe/plan.h"
#include "probe/process.h"

struct binaries {
	VEC(struct binary *) all;
};

/* Start with {.target = TARGET}. It owns the binaries that it hands out. */
struct search {
	const struct probe_target *target;
	bool has_processes;
	int failure; /* why a process or a file could not be read, or 0 */
	VEC(struct process) processes;
	struct binaries open;
};

/* What to look for. */
struct wish {
	const char *binary; /* a path, a short name, or NULL: each process's first file that fits */
	/* May decide by a file's status alone, to spare reading it: 1 fits, -1 does not, 0 look. */
	int (*recall)(const struct stat *status, void *context);
	bool (*fits)(struct binary *binary, void *context);
	void *context;
};

/*
 * Adds each distinct file that fits to FOUND, whose vector the caller frees. Fails only when there
 * was no file to look at.
 */
int search_find(struct search *search, const struct wish *wish, struct binaries *found,
		struct error *error);
void search_free(struct search *search);

static inline void binaries_free(struct binaries *binaries)
{
	vec_free(&binaries->all);
}
