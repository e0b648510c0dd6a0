#include "daemon/path_watch.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include "base/map.h"
#include "os/cgroup.h"
#include "rule/trigger.h"

#define FILE_EVENTS (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE)
#define SELF_EVENTS (IN_DELETE_SELF | IN_MOVE_SELF)

/* One name in one folder. The folder may be a busy one, such as /tmp or system.slice. */
struct awaited_name {
	int descriptor;
	char *name;
};

struct awaited_names {
	VEC(struct awaited_name) all;
};

struct path_watch {
	struct path_watcher *watcher;
	int wake_fd;
	atomic_bool saw_change;
	struct awaited_names names; /* under the watcher's lock */
};

struct path_watcher {
	int fd;
	pthread_mutex_t lock;
	struct map watches; /* by their addresses */
	/* Watches of one folder share a descriptor, so none is removed while any are being added.
	 */
	unsigned int adding;
	VEC(int) given_up;
};

struct path_watcher *path_watcher_new(void)
{
	struct path_watcher *watcher = xmalloc(sizeof(*watcher));

	*watcher = (struct path_watcher){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
					 .lock = PTHREAD_MUTEX_INITIALIZER};
	return watcher;
}

void path_watcher_free(struct path_watcher *watcher)
{
	if (!watcher)
		return;
	cleanup_fd(&watcher->fd);
	map_free(&watcher->watches);
	vec_free(&watcher->given_up);
	free(watcher);
}

int path_watcher_fd(const struct path_watcher *watcher)
{
	return watcher->fd;
}

static bool is_awaited(const struct path_watch *watch, int descriptor, const char *name)
{
	vec_for_each(awaited, &watch->names.all)
		if (awaited->descriptor == descriptor && (!name || !strcmp(awaited->name, name)))
			return true;
	return false;
}

static void tell_watches(const struct path_watcher *watcher, const struct inotify_event *event)
{
	map_for_each(entry, &watcher->watches) {
		struct path_watch *watch = entry->value;

		if ((event->mask & IN_Q_OVERFLOW ||
		     is_awaited(watch, event->wd, event->len ? event->name : NULL)) &&
		    !atomic_exchange(&watch->saw_change, true))
			eventfd_write(watch->wake_fd, 1);
	}
}

void path_watcher_dispatch(struct path_watcher *watcher)
{
	char buffer[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)]
		__attribute__((aligned(__alignof__(struct inotify_event))));
	const ssize_t size = read(watcher->fd, buffer, sizeof(buffer));

	pthread_mutex_lock(&watcher->lock);
	for (ssize_t at = 0; at < size;) {
		const struct inotify_event *event = (const struct inotify_event *)(buffer + at);

		tell_watches(watcher, event);
		at += (ssize_t)sizeof(*event) + event->len;
	}
	pthread_mutex_unlock(&watcher->lock);
}

struct path_watch *path_watch_new(struct path_watcher *watcher, int wake_fd)
{
	struct path_watch *watch = xmalloc(sizeof(*watch));

	*watch = (struct path_watch){.watcher = watcher, .wake_fd = wake_fd};
	pthread_mutex_lock(&watcher->lock);
	map_put(&watcher->watches, (uintptr_t)watch, watch);
	pthread_mutex_unlock(&watcher->lock);
	return watch;
}

static void remove_if_unused(const struct path_watcher *watcher, int descriptor)
{
	map_for_each(entry, &watcher->watches)
		if (is_awaited(entry->value, descriptor, NULL))
			return;
	inotify_rm_watch(watcher->fd, descriptor);
}

static void give_up(struct path_watcher *watcher, int descriptor)
{
	vec_for_each(known, &watcher->given_up)
		if (*known == descriptor)
			return;
	vec_push(&watcher->given_up, descriptor);
}

/* FIND, which may be NULL, runs without the lock, because looking up a path can hang. */
static void replace_names(struct path_watch *watch, const struct rule *rule,
			  void (*find)(int fd, const struct rule *rule,
				       struct awaited_names *names))
{
	struct path_watcher *watcher = watch->watcher;
	struct awaited_names names = {0};

	pthread_mutex_lock(&watcher->lock);
	watcher->adding++;
	pthread_mutex_unlock(&watcher->lock);
	if (find)
		find(watcher->fd, rule, &names);
	pthread_mutex_lock(&watcher->lock);
	vec_for_each(old, &watch->names.all) {
		give_up(watcher, old->descriptor);
		free(old->name);
	}
	vec_free(&watch->names.all);
	watch->names = names;
	if (!--watcher->adding)
		while (watcher->given_up.count)
			remove_if_unused(watcher,
					 watcher->given_up.items[--watcher->given_up.count]);
	pthread_mutex_unlock(&watcher->lock);
}

void path_watch_free(struct path_watch *watch)
{
	replace_names(watch, NULL, NULL);
	pthread_mutex_lock(&watch->watcher->lock);
	map_remove(&watch->watcher->watches, (uintptr_t)watch);
	pthread_mutex_unlock(&watch->watcher->lock);
	free(watch);
}

/* Watches the deepest folder that exists, for the next name on the way to PATH. */
static void await_path(int fd, const char *path, uint32_t events, struct awaited_names *names)
{
	auto_free char *folder = xasprintf("%s%s", *path == '/' ? "" : "./", path);

	for (char *slash; (slash = strrchr(folder, '/'));) {
		*slash = '\0';
		if (!slash[1])
			continue;

		int descriptor = inotify_add_watch(fd, *folder ? folder : "/",
						   events | SELF_EVENTS | IN_MASK_ADD | IN_ONLYDIR);

		if (descriptor >= 0)
			vec_push(&names->all,
				 (struct awaited_name){descriptor, xstrdup(slash + 1)});
		if (descriptor >= 0 || errno != ENOENT)
			return;
		events = FILE_EVENTS;
	}
}

/* To free; NULL if it has none. */
static char *cgroup_folder_of(const struct rule *rule)
{
	char *folder = NULL;
	struct error ignored;

	return rule->cgroup && !cgroup_folder(rule->cgroup, &folder, &ignored) ? folder : NULL;
}

static void find_missing(int fd, const struct rule *rule, struct awaited_names *names)
{
	auto_free char *folder = cgroup_folder_of(rule);

	if (folder) {
		/* The kernel modifies this file when the group gets its first process. */
		auto_free char *events = xasprintf("%s/cgroup.events", folder);

		await_path(fd, folder, FILE_EVENTS, names);
		await_path(fd, events, IN_MODIFY, names);
	}
	if (rule->bpf_object)
		await_path(fd, rule->bpf_object, FILE_EVENTS, names);
	vec_for_each(trigger, &rule->triggers)
		if (trigger->probe->binary && strchr(trigger->probe->binary, '/'))
			await_path(fd, trigger->probe->binary, FILE_EVENTS, names);
}

static void find_cgroup(int fd, const struct rule *rule, struct awaited_names *names)
{
	auto_free char *folder = cgroup_folder_of(rule);

	if (folder)
		await_path(fd, folder, IN_DELETE, names);
}

void path_watch_await(struct path_watch *watch, const struct rule *rule)
{
	replace_names(watch, rule, find_missing);
}

void path_watch_guard(struct path_watch *watch, const struct rule *rule)
{
	replace_names(watch, rule, find_cgroup);
}

bool path_watch_saw_change(struct path_watch *watch)
{
	return atomic_exchange(&watch->saw_change, false);
}
