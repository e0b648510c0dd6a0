/* Tells by a process's memory which file its code came from, where the mappings do not. */
#pragma once

#include <stdint.h>

#include "model/tracking.h"
#include "base/vec.h"

enum likeness {
	LIKENESS_UNKNOWN, /* the memory could not be read */
	LIKENESS_SAME,
	LIKENESS_DIFFERENT,
};

/* Whether the code that is now in the range of MAPPING was loaded from the build at FD. */
enum likeness loaded_code_compare(const struct tracking *mapping, int fd);

/* Code that a program has copied from its file to other memory in its place, as for huge pages. */
struct moved_text {
	uint64_t start;
	uint64_t end;
	uint64_t offset; /* of START in the file */
	char *path;
	int fd;
};

/* A zeroed one is empty. */
struct moved_texts {
	VEC(struct moved_text) all;
};

void moved_texts_find(struct moved_texts *texts, uint32_t pid);
void moved_texts_free(struct moved_texts *texts);
