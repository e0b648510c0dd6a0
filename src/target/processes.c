#include "target/processes.h"

#include <dirent.h>
#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU

static const char *value_of(const char *line, const char *key)
{
	return strncmp(line, key, strlen(key)) ? NULL : line + strlen(key);
}

struct process_status process_status_of(pid_t id)
{
	auto_free char *path = xasprintf("/proc/%d/status", id);
	auto_fclose FILE *file = fopen(path, "re");
	struct process_status process = {.unreadable = !file && errno != ENOENT && errno != ESRCH};
	char line[256];

	for (const char *value; file && fgets(line, sizeof(line), file);) {
		if ((value = value_of(line, "Name:\t")))
			snprintf(process.name, sizeof(process.name), "%.*s",
				 (int)strcspn(value, "\n"), value);
		else if ((value = value_of(line, "State:\t")))
			process.alive = *value != 'Z' && *value != 'X';
		else if ((value = value_of(line, "Tgid:\t")))
			process.pid = (pid_t)strtol(value, NULL, 10);
		else if ((value = value_of(line, "PPid:\t")))
			process.parent = (pid_t)strtol(value, NULL, 10);
		else if ((value = value_of(line, "Threads:\t")))
			process.threads = strtol(value, NULL, 10);
	}
	process.alive |= process.threads > 1;
	return process;
}

bool process_is_alive(pid_t pid)
{
	const struct process_status process = process_status_of(pid);

	return process.alive || process.unreadable;
}

int pid_namespace_check(bool *is_nested, struct error *error)
{
	struct stat namespace;
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid() || stat("/proc/self/ns/pid", &namespace))
		return error_set(error, -EINVAL,
				 "/proc does not show perfgate's own pid namespace, so pids would "
				 "not agree; mount a new one, as 'unshare --mount-proc' does");
	*is_nested = namespace.st_ino != INITIAL_PID_NAMESPACE;
	return 0;
}

void pids_of_everyone(struct pid_list *list)
{
	DIR *proc = opendir("/proc");

	for (const struct dirent *entry; proc && (entry = readdir(proc));) {
		const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid())
			vec_push(&list->pids, pid);
	}
	if (proc)
		closedir(proc);
}

void pids_in_cgroup(char *path, struct pid_list *list)
{
	FTS *tree = fts_open((char *[]){path, NULL},
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);

	for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
		auto_fclose FILE *file = strcmp(entry->fts_name, "cgroup.procs")
						 ? NULL
						 : fopen(entry->fts_path, "re");

		for (char line[32]; file && fgets(line, sizeof(line), file);) {
			const pid_t pid = (pid_t)strtol(line, NULL, 10);

			if (pid > 0 && pid != getpid())
				vec_push(&list->pids, pid);
		}
	}
	if (tree)
		fts_close(tree);
}

void pids_in_trees(const struct pid_list *roots, struct pid_list *list)
{
	auto_with(pid_list_free) struct pid_list everyone = {0};
	auto_with(map_free) struct map members = {0};
	VEC(struct process_status) others = {0};

	vec_for_each(root, &roots->pids) {
		map_put(&members, *root, root);
		vec_push(&list->pids, *root);
	}
	pids_of_everyone(&everyone);
	vec_for_each(pid, &everyone.pids)
		vec_push(&others, process_status_of(*pid));
	for (size_t known = 0; known != members.count;) {
		known = members.count;
		vec_for_each(other, &others) {
			if (!other->alive || map_get(&members, other->pid) ||
			    !map_get(&members, other->parent))
				continue;
			map_put(&members, other->pid, other);
			vec_push(&list->pids, other->pid);
		}
	}
	vec_free(&others);
}

void pid_list_free(struct pid_list *list)
{
	vec_free(&list->pids);
}
