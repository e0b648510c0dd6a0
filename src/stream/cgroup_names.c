#include "stream/cgroup_names.h"

#include <string.h>

#include "base/vec.h"
#include "records.h"

/* With room for a record that was dropped on its way. */
#define LIFETIME_NS (5 * PG_CGROUP_NAMING_NS)

struct cgroup_name {
	uint64_t given_at;
	char path[];
};

void cgroup_names_add(struct cgroup_names *names, uint64_t id, const char *path, uint64_t time)
{
	const size_t size = strlen(path) + 1;
	struct cgroup_name *name = xmalloc(sizeof(*name) + size);

	name->given_at = time;
	memcpy(name->path, path, size);
	free(map_remove(&names->by_id, id));
	map_put(&names->by_id, id, name);
}

const char *cgroup_names_find(const struct cgroup_names *names, uint64_t id)
{
	const struct cgroup_name *name = map_get(&names->by_id, id);

	return name ? name->path : NULL;
}

void cgroup_names_tidy(struct cgroup_names *names, uint64_t now)
{
	VEC(uint64_t) old = {0};

	map_for_each(entry, &names->by_id)
		if (((const struct cgroup_name *)entry->value)->given_at + LIFETIME_NS < now)
			vec_push(&old, entry->key);
	vec_for_each(id, &old)
		free(map_remove(&names->by_id, *id));
	vec_free(&old);
}

void cgroup_names_free(struct cgroup_names *names)
{
	map_for_each(entry, &names->by_id)
		free(entry->value);
	map_free(&names->by_id);
}
