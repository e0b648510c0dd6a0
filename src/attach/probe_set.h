/* A plan's places in one file, or in the kernel: their clauses in BPF, and how to attach them. */
#pragma once

#include "attach/context.h"
#include "attach/links.h"

/* It runs every trigger at its place. */
struct attachment {
	struct place place; /* without terms; owns its name */
	uint32_t clause;
	union pg_action cookie;
	bool opens;
	bool is_return_site;
	size_t return_trigger;
};

/* What is attached and detached together. */
struct probe_set {
	enum place_use use;
	uint32_t epoch; /* of return sites that were learned, else 0 */
	VEC(struct attachment) attachments;
	VEC(uint32_t) clauses;
	struct links links;
};

struct set_builder {
	const struct attach_context *context;
	uint32_t last_clause;
	/* The entries whose callers are learned, by their tag less one. A free one has no file. */
	VEC(struct place) entries;
};

/* Where a set goes. */
struct set_reach {
	int file_fd; /* or -1 in the kernel */
	pid_t pid;   /* or 0 for every process */
	enum pg_reach reach;
};

/*
 * Takes the places of PLAN that have the set's use, in the file of FILE, whose descriptor must
 * outlast the set. On failure, too, the caller frees it.
 */
int probe_set_build(struct set_builder *builder, const struct plan *plan, const struct place *file,
		    struct probe_set *set, struct error *error);
/* Its probes go in the background: see links_wait(). */
void probe_set_free(struct set_builder *builder, struct probe_set *set);

/* Adds to the set's links. What closes is attached before what opens. */
int probe_set_attach(const struct set_builder *builder, struct probe_set *set,
		     struct set_reach reach, struct error *error);
