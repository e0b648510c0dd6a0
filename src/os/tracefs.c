#include "os/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "os/files.h"

#define MAX_FILE_SIZE (16 << 20)

static int mount_detached(void)
{
	auto_close int context = fsopen("tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

int tracefs_open_root(struct error *error)
{
	auto_close int usual = open("/sys/kernel/tracing", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs status;

	if (usual >= 0 && !fstatfs(usual, &status) && status.f_type == TRACEFS_MAGIC)
		return take_fd(&usual);

	int fd = mount_detached();

	if (fd >= 0)
		return fd;
	if (errno == EPERM || errno == EACCES)
		return error_set(error, -EPERM, "no permission to read tracepoints; run with sudo");
	error_errno(error, "cannot mount tracefs, which needs CONFIG_EVENT_TRACING");
	return -ENODEV;
}

int tracefs_list(int tracefs, struct string_list *names, struct error *error)
{
	auto_free char *text = file_read_at(tracefs, "available_events", MAX_FILE_SIZE);
	char *rest = text;

	if (!text)
		return error_errno(error, "cannot list the tracepoints");
	for (const char *line; (line = strtok_r(rest, "\n", &rest));)
		vec_push(&names->all, xstrdup(line));
	return 0;
}

enum event_origin tracefs_origin(int tracefs, const char *category, const char *name)
{
	auto_free char *text = file_read_at(tracefs, "dynamic_events", MAX_FILE_SIZE);
	auto_free char *wanted = xasprintf(":%s/%s", category, name);
	char *rest = text;

	/* Each line starts with "KIND:CATEGORY/NAME". */
	for (char *line; (line = strsep(&rest, "\n"));) {
		line[strcspn(line, " \t")] = '\0';
		if (!strcmp(strchrnul(line, ':'), wanted))
			return *line == 's' || *line == 'u' ? ORIGIN_USER : ORIGIN_PROBE;
	}
	return strcmp(category, "user_events") != 0 ? ORIGIN_KERNEL : ORIGIN_USER;
}

int tracefs_format(int tracefs, const char *category, const char *name, char **format,
		   struct error *error)
{
	if (strpbrk(category, "/.") || strpbrk(name, "/."))
		return -ENOENT;

	auto_free char *path = xasprintf("events/%s/%s/format", category, name);

	*format = file_read_at(tracefs, path, MAX_FILE_SIZE);
	if (*format)
		return 0;
	if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG)
		return -ENOENT;
	if (errno == EACCES)
		return error_set(error, -EPERM, "no permission to read tracepoints; run with sudo");
	return error_errno(error, "cannot read %s in tracefs", path);
}
