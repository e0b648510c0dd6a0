#include "daemon/announcement.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/log.h"
#include "os/limits.h"
#include "os/process.h"

#define MAP_NAME "pg_daemon"

/* The map's one value. */
struct announced {
	uint64_t pid_namespace;
	char names[]; /* the output, and then each rule, each with its terminator */
};

static const __u32 key = 0;

void announcement_renew(int *fd, const char *output, const struct config *config)
{
	size_t size = sizeof(struct announced) + strlen(output) + 1;

	vec_for_each(entry, &config->rules)
		size += strlen(entry->rule->name) + 1;

	auto_free struct announced *value = xcalloc(1, size);
	char *end = stpcpy(value->names, output);
	const int withdrawn = take_fd(fd);
	auto_close int map =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, MAP_NAME, sizeof(key), size, 1, NULL);

	value->pid_namespace = own_pid_namespace();
	vec_for_each(entry, &config->rules)
		end = stpcpy(end + 1, entry->rule->name);
	if (map < 0 || bpf_map_update_elem(map, &key, value, BPF_ANY))
		log_line(NULL, "'watch' will need --folder: cannot create a BPF map: %s",
			 strerror(errno));
	else
		*fd = take_fd(&map);
	cleanup_fd(&withdrawn);
}

/* NULL if the map is something else, or has gone. Sets *SIZE to that of the names. */
static struct announced *read_map(uint32_t id, size_t *size)
{
	auto_close int map = bpf_map_get_fd_by_id(id);
	struct bpf_map_info info = {};
	__u32 info_size = sizeof(info);

	if (map < 0 || bpf_obj_get_info_by_fd(map, &info, &info_size) ||
	    strcmp(info.name, MAP_NAME) != 0 || info.type != BPF_MAP_TYPE_ARRAY ||
	    info.value_size <= sizeof(struct announced))
		return NULL;

	auto_free struct announced *value = xcalloc(1, (size_t)info.value_size + 1);

	*size = info.value_size - sizeof(*value);
	return bpf_map_lookup_elem(map, &key, value) ? NULL : take(value);
}

int announcement_next(struct daemon_announcement *found, struct error *error)
{
	int status;

	announcement_free(found);
	/* Ids only grow, so no map is looked at twice. */
	for (__u32 id; !(status = bpf_map_get_next_id(found->id, &id)); found->id = id) {
		size_t size;
		auto_free struct announced *value = read_map(id, &size);

		if (value && !value->names[0]) /* it is about to be filled */
			return 0;
		if (!value || value->pid_namespace != own_pid_namespace())
			continue;
		found->id = id;
		found->output = xstrdup(value->names);
		for (const char *name = value->names;
		     (name += strlen(name) + 1) < value->names + size;)
			vec_push(&found->rules.all, xstrdup(name));
		return 1;
	}
	if (status == -EPERM)
		return error_set(error, status,
				 "cannot look for a daemon: permission denied; run as root");
	return status == -ENOENT ? 0 : error_with_remedy(error, status, "cannot look for a daemon");
}

bool announcement_stands(uint32_t id)
{
	auto_close int map = bpf_map_get_fd_by_id(id);

	return map >= 0;
}

void announcement_free(struct daemon_announcement *announcement)
{
	free(take(announcement->output));
	string_list_free(&announcement->rules);
}
