#include "daemon/path_watch.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "os/cgroup.h"
#include "rule/trigger.h"

#define FILE_EVENTS (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE)
#define SELF_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)

/* One name in one folder. The folder may be a busy one, such as /tmp or system.slice. */
struct awaited_name {
	int descriptor;
	char *name;
};

struct path_watch {
	int fd;
	VEC(struct awaited_name) awaited;
};

struct path_watch *path_watch_new(void)
{
	struct path_watch *watch = xcalloc(1, sizeof(*watch));

	watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	return watch;
}

static void free_names(struct path_watch *watch)
{
	vec_for_each(awaited, &watch->awaited)
		free(awaited->name);
	vec_free(&watch->awaited);
}

void path_watch_free(struct path_watch *watch)
{
	if (!watch)
		return;
	free_names(watch);
	cleanup_fd(&watch->fd);
	free(watch);
}

static bool is_awaited(const struct path_watch *watch, int descriptor, const char *name)
{
	vec_for_each(awaited, &watch->awaited)
		if (awaited->descriptor == descriptor && (!name || !strcmp(awaited->name, name)))
			return true;
	return false;
}

/* Watches the deepest folder that exists, for the next name on the way to PATH. */
static void await_path(struct path_watch *watch, const char *path, uint32_t events)
{
	auto_free char *folder = xasprintf("%s%s", *path == '/' ? "" : "./", path);

	for (char *slash; (slash = strrchr(folder, '/'));) {
		*slash = '\0';
		if (!slash[1])
			continue;

		int descriptor = inotify_add_watch(watch->fd, *folder ? folder : "/",
						   events | SELF_EVENTS | IN_MASK_ADD | IN_ONLYDIR);

		if (descriptor >= 0)
			vec_push(&watch->awaited,
				 (struct awaited_name){descriptor, xstrdup(slash + 1)});
		if (descriptor >= 0 || errno != ENOENT)
			return;
		events = FILE_EVENTS;
	}
}

static void await_cgroup(struct path_watch *watch, const char *name)
{
	auto_free char *folder = NULL;
	struct error ignored;

	if (cgroup_folder(name, &folder, &ignored))
		return;

	/* The kernel modifies this file when the group gets its first process. */
	auto_free char *events = xasprintf("%s/cgroup.events", folder);

	await_path(watch, folder, FILE_EVENTS);
	await_path(watch, events, IN_MODIFY);
}

void path_watch_arm(struct path_watch *watch, const struct rule *rule)
{
	struct path_watch before = *watch;

	memset(&watch->awaited, 0, sizeof(watch->awaited));
	if (rule->cgroup)
		await_cgroup(watch, rule->cgroup);
	if (rule->bpf_object)
		await_path(watch, rule->bpf_object, FILE_EVENTS);
	vec_for_each(trigger, &rule->triggers)
		if (trigger->probe->binary && strchr(trigger->probe->binary, '/'))
			await_path(watch, trigger->probe->binary, FILE_EVENTS);
	vec_for_each(old, &before.awaited)
		if (!is_awaited(watch, old->descriptor, NULL))
			inotify_rm_watch(watch->fd, old->descriptor);
	free_names(&before);
}

int path_watch_fd(const struct path_watch *watch)
{
	return watch->fd;
}

bool path_watch_saw_change(struct path_watch *watch)
{
	char buffer[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)]
		__attribute__((aligned(__alignof__(struct inotify_event))));
	ssize_t size = read(watch->fd, buffer, sizeof(buffer));
	bool changed = false;

	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const struct inotify_event *)(buffer + at);

		changed |= event->mask & IN_Q_OVERFLOW ||
			   is_awaited(watch, event->wd, event->len ? event->name : NULL);
		at += (ssize_t)sizeof(*event) + event->len;
	}
	return changed;
}
