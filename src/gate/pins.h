/* A named rule's pins, BPFFS/perfgate/NAME/, and who owns them. */
#pragma once

#include <stdbool.h>

#include "../../bpf/pins.h" /* by path, because this file has the same name */
#include "base/error.h"
#include "base/vec.h"

struct pins;

struct pinned_maps {
	int enabler;
	int windows;
	int stats;
	int events;
};

/*
 * Takes the name for as long as this process lives. Clears stale pins; refuses a live owner.
 * With a NULL BPFFS nothing is taken or pinned: see unpinned.h.
 */
int pins_claim(const char *bpffs, const char *name, struct pins **pins, struct error *error);
int pins_publish(struct pins *pins, const struct pinned_maps *maps, struct error *error);
/* Removes the pins and their folder. NULL is allowed. */
void pins_release(struct pins *pins);

/* The rest is for other processes, which look at a rule or steer it. */

struct pins_view {
	bool live; /* false: its owner died, and the values are the last that it wrote */
	struct pg_enabler enabler;
	struct pg_stats stats;
};

struct pins_names {
	VEC(char *) list;
};

/* The first value of an array. Another version's may be longer or shorter than SIZE. */
int pins_read_value(int map, void *value, size_t size);

int pins_list(const char *bpffs, struct pins_names *names, struct error *error);
void pins_names_free(struct pins_names *names);
/* -ENOENT: no rule has the name. -EAGAIN: its owner is still starting. */
int pins_read(const char *bpffs, const char *name, struct pins_view *view, struct error *error);
/* Each writes one field of the enabler and leaves the others. */
int pins_set_mode(const char *bpffs, const char *name, enum pg_mode mode, struct error *error);
int pins_set_paused(const char *bpffs, const char *name, bool paused, struct error *error);
