#include "gate/unpinned.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "os/limits.h"
#include "base/vec.h"

#define MAP_NAME "pg_unpinned"

struct announcement {
	char name[72];
	uint64_t pid_namespace;
	uint32_t stats_id;
	uint32_t enabler_id;
};

static uint64_t own_pid_namespace(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/pid", &namespace) ? 0 : namespace.st_ino;
}

/* Zeroed if there is none. */
static struct bpf_map_info info_of(int map)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	bpf_obj_get_info_by_fd(map, &info, &size);
	return info;
}

int unpinned_announce(const char *name, const struct pinned_maps *maps, struct error *error)
{
	struct announcement announcement = {
		.pid_namespace = own_pid_namespace(),
		.stats_id = info_of(maps->stats).id,
		.enabler_id = info_of(maps->enabler).id,
	};
	const __u32 key = 0;
	auto_close int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, MAP_NAME, sizeof(key),
					    sizeof(announcement), 1, NULL);

	snprintf(announcement.name, sizeof(announcement.name), "%s", name);
	if (map < 0 || bpf_map_update_elem(map, &key, &announcement, BPF_ANY))
		return error_with_remedy(error, -errno,
					 "cannot create the map that names the rule");
	return take_fd(&map);
}

static bool read_by_id(uint32_t id, void *value, size_t size)
{
	auto_close int map = bpf_map_get_fd_by_id(id);

	return !pins_read_value(map, value, size);
}

/* Any of the maps may go at any moment, and then so has the rule. */
static bool read_rule(uint32_t id, struct unpinned_rule *rule)
{
	auto_close int map = bpf_map_get_fd_by_id(id);
	struct announcement found;

	if (strcmp(info_of(map).name, MAP_NAME) != 0 ||
	    pins_read_value(map, &found, sizeof(found)) ||
	    found.pid_namespace != own_pid_namespace())
		return false;
	snprintf(rule->name, sizeof(rule->name), "%.*s", (int)sizeof(found.name) - 1, found.name);
	return read_by_id(found.stats_id, &rule->view.stats, sizeof(rule->view.stats)) &&
	       read_by_id(found.enabler_id, &rule->view.enabler, sizeof(rule->view.enabler));
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct unpinned_rule *)a)->name,
		      ((const struct unpinned_rule *)b)->name);
}

int unpinned_list(struct unpinned_rules *rules, struct error *error)
{
	int status;

	for (__u32 id = 0; !(status = bpf_map_get_next_id(id, &id));) {
		struct unpinned_rule rule = {.view.live = true};

		if (read_rule(id, &rule))
			vec_push(&rules->list, rule);
	}
	vec_sort(&rules->list, by_name);
	return status == -ENOENT
		       ? 0
		       : error_with_remedy(error, status, "cannot look for running rules");
}

void unpinned_rules_free(struct unpinned_rules *rules)
{
	vec_free(&rules->list);
}
