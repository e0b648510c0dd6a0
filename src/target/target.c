#include "target/target.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "os/cgroup.h"
#include "os/limits.h"
#include "base/map.h"
#include "base/text.h"

bool target_is_root(const struct target *target, pid_t pid)
{
	vec_for_each(root, &target->roots.pids)
		if (*root == pid)
			return true;
	return false;
}

static void list_members(const struct target *target, struct pid_list *list)
{
	auto_with(map_free) struct map seen = {0};

	vec_for_each(root, &target->roots.pids)
		if (target_has(target, *root))
			vec_push(&list->pids, *root);
	/* The walk starts over when its place is deleted. */
	for (pid_t pid, *at = NULL; !bpf_map_get_next_key(target->members_fd, at, &pid);
	     at = &pid) {
		if (!target_is_root(target, pid) && !map_get(&seen, pid))
			vec_push(&list->pids, pid);
		map_put(&seen, pid, list);
	}
}

static void list_matches(const struct target *target, struct pid_list *list)
{
	auto_with(string_list_free) struct string_list folders = {0};

	cgroup_set_list(&target->matches, &folders);
	vec_for_each(folder, &folders.all)
		pids_in_cgroup(*folder, list);
}

void target_list(const struct target *target, struct pid_list *list)
{
	if (target->kind == TARGET_ALL)
		pids_of_everyone(list);
	else if (target_is_pattern(target))
		list_matches(target, list);
	else if (target->kind == TARGET_CGROUP)
		pids_in_cgroup(target->cgroup_path, list);
	else if (target->members_fd >= 0)
		list_members(target, list);
	else if (target->kind == TARGET_COMMAND)
		vec_push(&list->pids, target->roots.pids.items[0]);
	else
		pids_in_trees(&target->roots, list);
}

/* Returns how many were new. */
static int add_members(const struct target *target, int members_fd, struct error *error)
{
	auto_with(pid_list_free) struct pid_list list = {0};
	const pid_t no_parent = 0;
	int added = 0;

	target_list(target, &list);
	vec_for_each(pid, &list.pids) {
		const int status = bpf_map_update_elem(members_fd, pid, &no_parent, BPF_NOEXIST);

		if (status == -E2BIG)
			return error_set(error, status,
					 "the target has too many processes (%zu); name its cgroup "
					 "with --cgroup",
					 list.pids.count);
		if (status && status != -EEXIST)
			return error_with_remedy(error, status, "cannot add pid %d", *pid);
		/* One that ended just before it was added would stay for ever. */
		if (!status && process_is_alive(*pid))
			added++;
		else if (!status)
			bpf_map_delete_elem(members_fd, pid);
	}
	return added;
}

int target_fill(struct target *target, int members_fd, struct error *error)
{
	int added;

	/* A process may fork between the listing and its being added, so look again. */
	do
		added = add_members(target, members_fd, error);
	while (added > 0);
	target->members_fd = members_fd;
	return added;
}

bool target_has(const struct target *target, pid_t pid)
{
	pid_t parent;

	if (target->members_fd >= 0)
		return !bpf_map_lookup_elem(target->members_fd, &pid, &parent);
	return pid > 0 && pid != getpid();
}

bool target_is_gone(const struct target *target)
{
	pid_t first;

	if (target->kind == TARGET_CGROUP)
		return !target_is_pattern(target) &&
		       faccessat(target->cgroup_fd, "cgroup.procs", F_OK, 0) != 0;
	if (target->members_fd < 0 || target_has(target, target->roots.pids.items[0]))
		return false;
	return bpf_map_get_next_key(target->members_fd, NULL, &first) == -ENOENT;
}

static bool is_on(const char *path, long magic)
{
	struct statfs filesystem;

	return *path == '/' && !statfs(path, &filesystem) && filesystem.f_type == magic;
}

static int open_cgroup(struct target *target, const char *name, struct error *error)
{
	const char *slash = memrchr(name, '/', strcspn(name, "*?["));
	auto_free char *before_pattern = xstrndup(name, slash ? slash - name : 0);

	if (is_on(cgroup_is_pattern(name) ? before_pattern : name, CGROUP_SUPER_MAGIC))
		return error_set(error, -EINVAL,
				 "%s is a cgroup of version 1; name one of version 2, or use -p",
				 name);

	const int status = cgroup_folder(name, &target->cgroup_path, error);

	if (status)
		return status;
	target->description = xasprintf("cgroup %s", name);
	target->cgroup_fd = open(target->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* A real name is never a pattern. */
	if (target->cgroup_fd < 0 && cgroup_is_pattern(name))
		return cgroup_set_open(target->cgroup_path, &target->matches, error);
	if (target->cgroup_fd < 0 && errno == ENOENT)
		return error_set(error, -ENOENT,
				 "there is no cgroup %s; /proc/PID/cgroup names a process's own",
				 target->cgroup_path);
	if (target->cgroup_fd < 0)
		return error_with_remedy(error, -errno, "cannot open cgroup %s",
					 target->cgroup_path);
	return 0;
}

static int open_pids(struct target *target, const struct rule *rule, struct error *error)
{
	vec_for_each(pid, &rule->pids) {
		const struct process_status process = process_status_of(*pid);

		if (!process.alive)
			return error_set(error, -ENOENT, "there is no running process with pid %d",
					 *pid);
		if (!target_is_root(target, process.pid))
			vec_push(&target->roots.pids, process.pid);
	}

	const pid_t first = target->roots.pids.items[0];
	auto_free char *name = text_escape(process_status_of(first).name, NULL);

	if (target->roots.pids.count > 1)
		target->description = xasprintf("pid %d (%s) and %zu more", first, name,
						target->roots.pids.count - 1);
	else
		target->description = xasprintf("pid %d (%s)", first, name);
	return 0;
}

int target_open(const struct rule *rule, pid_t command_pid, const char *command_path,
		struct target *target, struct error *error)
{
	*target = (struct target){.kind = rule->target, .cgroup_fd = -1, .members_fd = -1};
	switch (rule->target) {
	case TARGET_PIDS:
		return open_pids(target, rule, error);
	case TARGET_CGROUP:
		return open_cgroup(target, rule->cgroup, error);
	case TARGET_COMMAND:
		vec_push(&target->roots.pids, command_pid);
		target->description = xasprintf("pid %d (%s)", command_pid, basename(command_path));
		return 0;
	default:
		target->description = xstrdup("the whole machine");
		return 0;
	}
}

void target_close(struct target *target)
{
	if (target->cgroup_path)
		cleanup_fd(&target->cgroup_fd);
	cgroup_set_close(&target->matches);
	pid_list_free(&target->roots);
	free(target->cgroup_path);
	free(target->description);
}
