/* How another process finds the named rules, reads their state and steers them. */
#pragma once

#include <limits.h>

#include "base/vec.h"
#include "gate/pins.h"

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
int control_list(const char *bpffs, const char *name, struct named_rules *rules,
		 struct error *error);

static inline void named_rules_free(struct named_rules *rules)
{
	vec_free(&rules->list);
}

/* -ENOENT: no pinned rule has the name. -EAGAIN: its owner is still starting. */
int control_read(const char *bpffs, const char *name, struct pins_view *view, struct error *error);
/* Each writes one field of the enabler and leaves the others. */
int control_set_mode(const char *bpffs, const char *name, enum pg_mode mode, struct error *error);
int control_set_paused(const char *bpffs, const char *name, bool paused, struct error *error);
