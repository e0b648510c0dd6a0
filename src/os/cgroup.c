#include "os/cgroup.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/memory.h"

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
