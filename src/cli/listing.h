/* What the parts of `perfgate list` share: the pattern, and the lines that answer it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct listing {
	/* The pattern, taken apart: KIND:BINARY:REST. */
	const char *kind; /* or "" */
	char *binary;	  /* or NULL */
	const char *rest;
	pid_t pid;
	size_t count; /* of lines printed */
};

struct line {
	char *word; /* as record takes it */
	char *note;
};

struct lines {
	VEC(struct line) all;
};

bool listing_kind_is(const struct listing *listing, const char *kind);
/* Whether the pattern has this kind, or none. */
bool listing_wants(const struct listing *listing, const char *kind);
/* NAME is what follows the kind and the binary. */
bool listing_matches(const struct listing *listing, const char *name);

/* Takes WORD, and copies NOTE. */
void lines_add(struct lines *lines, char *word, const char *note);
/* Also drops repeats. */
void lines_sort(struct lines *lines);
/* Leaves LINES empty. */
void listing_print(struct listing *listing, const char *heading, struct lines *lines);

/* list_kernel.c */
int list_tracepoints(struct listing *listing, struct error *error);
int list_kernel_functions(struct listing *listing, struct error *error);
/* list_user.c */
int list_user_probes(struct listing *listing, struct error *error);
