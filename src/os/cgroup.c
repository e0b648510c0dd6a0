#include "os/cgroup.h"

#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/files.h"

int cgroup_folder(const char *name, char **folder, struct error *error)
{
	auto_fclose FILE *mounts = fopen("/proc/self/mounts", "re");
	auto_free char *found = NULL;
	char line[PATH_MAX];
	struct statfs filesystem;
	struct mntent mount;

	if (*name == '/' && !statfs(name, &filesystem) &&
	    filesystem.f_type == CGROUP2_SUPER_MAGIC) {
		*folder = xstrdup(name);
		return 0;
	}
	while (mounts && getmntent_r(mounts, &mount, line, sizeof(line))) {
		size_t length = strlen(mount.mnt_dir);

		if (strcmp(mount.mnt_type, "cgroup2") != 0)
			continue;
		if (!strncmp(name, mount.mnt_dir, length) && strchr("/", name[length])) {
			*folder = xstrdup(name);
			return 0;
		}
		if (!found)
			found = xasprintf("%s/%s", mount.mnt_dir, name + strspn(name, "/"));
	}
	if (!found)
		return error_set(error, -EINVAL,
				 "--cgroup needs cgroup2, which is not mounted; use -p");
	*folder = take(found);
	return 0;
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

char *cgroup_of_thread(pid_t thread)
{
	char text[2 * PATH_MAX] = "\n";

	read_kernel_text(text + 1, sizeof(text) - 1, "/proc/%d/cgroup", thread);

	const char *line = strstr(text, "\n0::");

	if (!line)
		return NULL;
	line += strlen("\n0::");
	return xstrndup(line, strcspn(line, "\n"));
}

/* Every cgroup has this line, whatever its controllers. */
uint64_t cgroup_cpu_time(const char *folder)
{
	static const char key[] = "usage_usec ";
	char text[64];

	read_kernel_text(text, sizeof(text), "%s/cpu.stat", folder);
	return starts_with(text, key) ? strtoull(text + strlen(key), NULL, 10) * NS_PER_US : 0;
}
