/*
 * Rules that run without a bpffs. Each holds a small map that names it and its other maps, by which
 * `status` finds it. Nothing makes such a name unique, so `ctl` does not steer by it.
 */
#pragma once

#include "gate/pins.h"

/* Returns a descriptor, to keep open for as long as the rule runs. */
int unpinned_announce(const char *name, const struct pinned_maps *maps, struct error *error);

struct unpinned_rule {
	char name[72];
	struct pins_view view;
};

struct unpinned_rules {
	VEC(struct unpinned_rule) list;
};

/* Those in this process's pid namespace, by name. */
int unpinned_list(struct unpinned_rules *rules, struct error *error);
void unpinned_rules_free(struct unpinned_rules *rules);
