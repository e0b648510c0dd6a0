#include "target/cgroup_set.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "os/cgroup.h"
#include "os/limits.h"

enum path_verdict {
	PATH_MATCHES,
	PATH_MAY_LEAD_ON,
	PATH_LEADS_NOWHERE,
};

int cgroup_set_open(const char *folder, struct cgroup_set *set, struct error *error)
{
	for (const char *end = folder; *end;) {
		end = strchrnul(end + 1, '/');

		auto_free char *root = xstrndup(folder, end - folder);
		struct statfs filesystem;
		struct stat status;

		if (statfs(root, &filesystem) || filesystem.f_type != CGROUP2_SUPER_MAGIC ||
		    stat(root, &status))
			continue;
		set->root = take(root);
		set->root_id = status.st_ino;
		return cgroup_pattern_compile(end, &set->automaton, error);
	}
	return error_set(error, -EINVAL, "%s is not in a cgroup2 file system that can be read",
			 folder);
}

void cgroup_set_close(struct cgroup_set *set)
{
	free(set->root);
	automaton_free(&set->automaton);
}

static enum path_verdict judge(const struct automaton *automaton, const char *path)
{
	const struct pg_pattern *blocks = automaton->blocks.items;
	__u64 states[PG_MAX_PATTERN_BLOCKS];
	enum path_verdict verdict = PATH_LEADS_NOWHERE;

	for (size_t i = 0; i < automaton->blocks.count; i++)
		states[i] = blocks[i].starts;
	for (const char *at = path; *at; at++) {
		__u64 carry = 0;

		for (size_t i = 0; i < automaton->blocks.count; i++)
			states[i] = pg_path_step(&blocks[i], states[i], *at, &carry);
	}
	for (size_t i = 0; i < automaton->blocks.count; i++) {
		if (states[i] & blocks[i].ends)
			return PATH_MATCHES;
		if (states[i] & blocks[i].takes['/'])
			verdict = PATH_MAY_LEAD_ON;
	}
	return verdict;
}

static void cleanup_tree(FTS **tree)
{
	if (*tree)
		fts_close(*tree);
}

static FTS *open_tree(char *folder)
{
	return fts_open((char *[]){folder, NULL},
			FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
}

void cgroup_set_list(const struct cgroup_set *set, struct string_list *folders)
{
	auto_with(cleanup_tree) FTS *tree = open_tree(set->root);

	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (entry->fts_info != FTS_D)
			continue;

		const enum path_verdict verdict =
			judge(&set->automaton, entry->fts_path + strlen(set->root));

		if (verdict == PATH_MATCHES)
			vec_push(&folders->all, xstrdup(entry->fts_path));
		if (verdict != PATH_MAY_LEAD_ON)
			fts_set(tree, entry, FTS_SKIP);
	}
}

/* 0 if it has gone. */
static uint64_t id_of(const char *folder)
{
	struct stat status;

	return stat(folder, &status) ? 0 : status.st_ino;
}

static int add_cgroup(const char *folder, int map_fd, struct error *error)
{
	const uint64_t id = id_of(folder);
	const int status = id ? bpf_map_update_elem(map_fd, &id, &(uint32_t){0}, BPF_ANY) : 0;

	if (status == -E2BIG)
		return error_set(error, status,
				 "the pattern covers over %d cgroups; name their parent instead",
				 PG_MAX_CGROUPS);
	if (status)
		return error_with_remedy(error, status, "cannot give a cgroup to BPF");
	/* One that was removed just before it was added would stay for ever. */
	if (id_of(folder) != id)
		bpf_map_delete_elem(map_fd, &id);
	return 0;
}

int cgroup_set_fill(const struct cgroup_set *set, int map_fd, struct error *error)
{
	auto_with(string_list_free) struct string_list folders = {0};
	int status = 0;

	cgroup_set_list(set, &folders);
	vec_for_each(folder, &folders.all) {
		auto_with(cleanup_tree) FTS *tree = open_tree(*folder);

		for (const FTSENT *entry; tree && !status && (entry = fts_read(tree));)
			if (entry->fts_info == FTS_D)
				status = add_cgroup(entry->fts_path, map_fd, error);
	}
	return status;
}

uint64_t cgroup_set_time_since(const struct cgroup_set *set, struct map *earlier)
{
	auto_with(string_list_free) struct string_list folders = {0};
	struct map readings = {0};
	uint64_t sum = 0;

	cgroup_set_list(set, &folders);
	vec_for_each(folder, &folders.all) {
		const uint64_t id = id_of(*folder);
		const uint64_t used = cgroup_cpu_time(*folder);
		uint64_t before;

		if (!numbers_get(earlier, id, &before))
			before = 0;
		sum += used > before ? used - before : 0;
		numbers_put(&readings, id, used);
	}
	map_free(earlier);
	*earlier = readings;
	return sum;
}
