/*
 * An owner holds two locks on its rule's folder, and the kernel drops both when it dies. The flock
 * keeps other owners out. The read lock is a sign of life that `status` can test without taking it.
 */
#include "gate/pins.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "os/bpffs.h"
#include "os/clock.h"
#include "os/limits.h"
#include "base/memory.h"
#include "os/process.h"

/* An owner that was just killed keeps its locks until the kernel has detached its probes. */
#define CLAIM_PATIENCE_NS (500 * NS_PER_MS)
#define CLAIM_RETRY_US 10000

#define ANNOUNCEMENT_MAP "pg_unpinned"

struct unpinned_announcement {
	char name[PINS_NAME_SIZE];
	uint64_t pid_namespace;
	uint32_t stats_id;
	uint32_t enabler_id;
};

struct pins {
	char *root; /* BPFFS/perfgate */
	char *path; /* BPFFS/perfgate/NAME */
	int folder;

	/* In place of those, without a bpffs. */
	char *unpinned_name;
	int announcement;
};

/* Readers go by `stats`, so it is pinned last and removed first. */
static const char *const pin_names[] = {"enabler", "windows", "events", "stats"};

int pins_error(const char *action, const char *path, struct error *error)
{
	if (errno == EACCES || errno == EPERM)
		return error_set(error, -errno, "cannot %s %s: permission denied; run as root",
				 action, path);
	/* To the callers, -ENOENT is an absent rule or target. */
	int code = error_errno(error, "cannot %s %s", action, path);

	return code == -ENOENT ? -ENODEV : code;
}

int pins_find_root(const char *bpffs, const char *name, char **root, struct error *error)
{
	if (name && (!*name || strpbrk(name, "./")))
		return error_set(error, -EINVAL,
				 "'%s' cannot name a rule: bpffs allows no '.' or '/' in a name",
				 name);
	*root = xasprintf("%s/perfgate", bpffs);
	return bpffs_check(bpffs, error);
}

/* The first value of an array. Another version's may be longer or shorter than SIZE. */
static int read_value(int map, void *value, size_t size)
{
	struct bpf_map_info info = {};
	__u32 info_size = sizeof(info);
	__u32 key = 0;

	if (map < 0 || bpf_obj_get_info_by_fd(map, &info, &info_size))
		return -errno;
	if (info.type != BPF_MAP_TYPE_ARRAY)
		return -(errno = EPROTO);

	auto_free char *bytes = xcalloc(1, MAX(size, info.value_size));

	if (bpf_map_lookup_elem(map, &key, bytes))
		return -errno;
	memcpy(value, bytes, size);
	return 0;
}

int pins_read_value(const char *folder, const char *pin, void *value, size_t size)
{
	auto_free char *path = xasprintf("%s/%s", folder, pin);
	auto_close int map = bpf_obj_get(path);

	return read_value(map, value, size);
}

/* -EAGAIN: an owner that was leaving removed the folder meanwhile. -EBUSY: it has an owner. */
static int lock_folder(struct pins *pins, struct error *error)
{
	struct flock sign_of_life = {.l_type = F_RDLCK};
	struct stat opened;
	struct stat named;

	if (mkdir(pins->root, 0700) && errno != EEXIST)
		return pins_error("create", pins->root, error);

	const bool is_new = !mkdir(pins->path, 0700);

	if (!is_new && errno != EEXIST)
		return errno == ENOENT ? -EAGAIN : pins_error("create", pins->path, error);

	auto_close int folder = open(pins->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (folder < 0) {
		const int result =
			errno == ENOENT ? -EAGAIN : pins_error("open", pins->path, error);

		if (is_new && result != -EAGAIN)
			rmdir(pins->path);
		return result;
	}
	if (flock(folder, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK ? -EBUSY : pins_error("lock", pins->path, error);
	if (fstat(folder, &opened) || stat(pins->path, &named) || opened.st_ino != named.st_ino)
		return -EAGAIN;
	if (fcntl(folder, F_OFD_SETLK, &sign_of_life))
		return pins_error("lock", pins->path, error);
	pins->folder = take_fd(&folder);
	return 0;
}

static int refuse_second_owner(const struct pins *pins, const char *name, struct error *error)
{
	struct pg_stats stats = {};
	char owner[32] = "";

	if (!pins_read_value(pins->path, "stats", &stats, sizeof(stats)) && stats.owner_pid)
		snprintf(owner, sizeof(owner), " (pid %u)", stats.owner_pid);
	return error_set(
		error, -EBUSY,
		"the name '%s' is in use by a running perfgate%s; stop that one, or choose "
		"another name",
		name, owner);
}

static int remove_pins(const struct pins *pins)
{
	for (size_t i = ARRAY_SIZE(pin_names); i-- > 0;)
		if (unlinkat(pins->folder, pin_names[i], 0) && errno != ENOENT)
			return -errno;
	return 0;
}

static int claim(struct pins *pins, const char *name, struct error *error)
{
	uint64_t deadline = now_ns() + CLAIM_PATIENCE_NS;
	int result;

	while ((result = lock_folder(pins, error)) == -EAGAIN || result == -EBUSY) {
		if (now_ns() > deadline)
			return refuse_second_owner(pins, name, error);
		usleep(CLAIM_RETRY_US);
	}
	if (result)
		return result;
	return remove_pins(pins) ? pins_error("clear the stale pins in", pins->path, error) : 0;
}

int pins_claim(const char *bpffs, const char *name, struct pins **pins, struct error *error)
{
	if (!bpffs) {
		*pins = xmalloc(sizeof(**pins));
		**pins = (struct pins){
			.folder = -1, .unpinned_name = xstrdup(name), .announcement = -1};
		return 0;
	}

	auto_free char *root = NULL;
	int result = pins_find_root(bpffs, name, &root, error);

	if (result)
		return result;

	struct pins *claimed = xmalloc(sizeof(*claimed));

	*claimed = (struct pins){.root = xstrdup(root),
				 .path = xasprintf("%s/%s", root, name),
				 .folder = -1,
				 .announcement = -1};
	result = claim(claimed, name, error);
	if (result)
		pins_release(claimed);
	else
		*pins = claimed;
	return result;
}

/* Zeroed if there is none. */
static struct bpf_map_info info_of(int map)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	bpf_obj_get_info_by_fd(map, &info, &size);
	return info;
}

/* Returns a descriptor, to keep open for as long as the rule runs. */
static int announce(const char *name, const struct pinned_maps *maps, struct error *error)
{
	struct unpinned_announcement announcement = {
		.pid_namespace = own_pid_namespace(),
		.stats_id = info_of(maps->stats).id,
		.enabler_id = info_of(maps->enabler).id,
	};
	const __u32 key = 0;
	auto_close int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, ANNOUNCEMENT_MAP, sizeof(key),
					    sizeof(announcement), 1, NULL);

	snprintf(announcement.name, sizeof(announcement.name), "%s", name);
	if (map < 0 || bpf_map_update_elem(map, &key, &announcement, BPF_ANY))
		return error_with_remedy(error, -errno,
					 "cannot create the map that names the rule");
	return take_fd(&map);
}

static bool read_by_id(uint32_t id, void *value, size_t size)
{
	auto_close int map = bpf_map_get_fd_by_id(id);

	return !read_value(map, value, size);
}

/* Any of the maps may go at any moment, and then so has the rule. */
bool pins_read_announcement(uint32_t map_id, char name[PINS_NAME_SIZE], struct pins_view *view)
{
	auto_close int map = bpf_map_get_fd_by_id(map_id);
	struct unpinned_announcement found = {};

	if (strcmp(info_of(map).name, ANNOUNCEMENT_MAP) != 0 ||
	    read_value(map, &found, sizeof(found)) || found.pid_namespace != own_pid_namespace())
		return false;
	snprintf(name, PINS_NAME_SIZE, "%.*s", PINS_NAME_SIZE - 1, found.name);
	view->live = true;
	return read_by_id(found.stats_id, &view->stats, sizeof(view->stats)) &&
	       read_by_id(found.enabler_id, &view->enabler, sizeof(view->enabler));
}

int pins_publish(struct pins *pins, const struct pinned_maps *maps, struct error *error)
{
	const int fds[] = {maps->enabler, maps->windows, maps->events, maps->stats};

	if (pins->unpinned_name) {
		pins->announcement = announce(pins->unpinned_name, maps, error);
		return MIN(pins->announcement, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(pin_names); i++) {
		auto_free char *path = xasprintf("%s/%s", pins->path, pin_names[i]);

		if (bpf_obj_pin(fds[i], path))
			return pins_error("pin", path, error);
	}
	return 0;
}

void pins_release(struct pins *pins)
{
	if (!pins)
		return;
	if (pins->folder >= 0) {
		remove_pins(pins);
		rmdir(pins->path);
		rmdir(pins->root); /* fails while other rules are pinned */
		close(pins->folder);
	}
	cleanup_fd(&pins->announcement);
	free(pins->unpinned_name);
	free(pins->root);
	free(pins->path);
	free(pins);
}
