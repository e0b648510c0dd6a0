/* A named rule's pins, BPFFS/perfgate/NAME/, for their owner and for those who read and steer. */
#pragma once

#include <limits.h>
#include <pins.h> /* that of bpf/ */
#include <stdbool.h>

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
 * With a NULL BPFFS nothing is taken or pinned, and a small map announces the rule instead. Nothing
 * makes such a name unique, so `status` shows it but `ctl` does not steer by it.
 */
int pins_claim(const char *bpffs, const char *name, struct pins **pins, struct error *error);
int pins_publish(struct pins *pins, const struct pinned_maps *maps, struct error *error);
/* Removes the pins and their folder. NULL is allowed. */
void pins_release(struct pins *pins);

/* For any other process. */

struct pins_view {
	bool live; /* false: its owner died, and the values are the last that it wrote */
	struct pg_enabler enabler;
	struct pg_stats stats;
};

struct named_rule {
	char name[NAME_MAX + 1];
	bool is_pinned;
	bool is_starting; /* or stopping; its view is zeroed */
	struct pins_view view;
};

struct named_rules {
	VEC(struct named_rule) list;
};

/* The rule NAME, or with NULL all of them. Where the default bpffs is unusable, unpinned ones too.
 */
int pins_list(const char *bpffs, const char *name, struct named_rules *rules, struct error *error);

static inline void named_rules_free(struct named_rules *rules)
{
	vec_free(&rules->list);
}

/* -ENOENT: no pinned rule has the name. -EAGAIN: its owner is still starting. */
int pins_read(const char *bpffs, const char *name, struct pins_view *view, struct error *error);
/* Each writes one field of the enabler and leaves the others. */
int pins_set_mode(const char *bpffs, const char *name, enum pg_mode mode, struct error *error);
int pins_set_paused(const char *bpffs, const char *name, bool paused, struct error *error);
