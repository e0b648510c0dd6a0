/* Finds the files that hold a probe, among those that a target runs or could run. */
#pragma once

#include "base/error.h"
#include "elf/binary.h"
#include "probe/plan.h"
#include "target/process_files.h"

struct binaries {
	VEC(struct binary *) all;
};

/* Start with {.target = TARGET}. It owns the binaries that it hands out. */
struct file_search {
	const struct probe_target *target;
	bool has_processes;
	int failure; /* why a process or a file could not be read, or 0 */
	VEC(struct process_files) processes;
	struct binaries open;
};

/* What to look for. */
struct file_query {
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
int search_find(struct file_search *search, const struct file_query *query, struct binaries *found,
		struct error *error);
void search_free(struct file_search *search);

static inline void binaries_free(struct binaries *binaries)
{
	vec_free(&binaries->all);
}
