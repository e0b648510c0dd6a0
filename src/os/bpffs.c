#include "os/bpffs.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

int bpffs_check(const char *path, struct error *error)
{
	struct statfs info;
	int failed = statfs(path, &info);

	if (failed && errno != ENOENT)
		return error_errno(error, "cannot use %s as the bpffs", path);
	if (failed || info.f_type != BPF_FS_MAGIC)
		return error_set(error, -ENODEV,
				 "%s %s, and 'ctl' and bpftool need a rule's pins in one. Mount it "
				 "with 'mount -t bpf bpf %s' before the rule starts, or name "
				 "another with the bpffs option",
				 path, failed ? "is missing, so it is no bpffs" : "is not a bpffs",
				 path);
	return 0;
}

bool bpffs_default_is_unusable(const char *path)
{
	struct statfs info;

	return !strcmp(path, BPFFS_DEFAULT) &&
	       (statfs(path, &info) || info.f_type != BPF_FS_MAGIC || info.f_flags & ST_RDONLY);
}
