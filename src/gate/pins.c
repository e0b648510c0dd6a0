/*
 * An owner holds two locks on its rule's folder, and the kernel drops both when it dies. The flock
 * keeps other owners out. The read lock is a sign of life that `status` can test without taking it.
 */
#include "gate/pins.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/nearest.h"
#include "os/bpffs.h"
#include "os/clock.h"
#include "os/limits.h"
#include "os/process.h"

/* An owner that was just killed keeps its locks until the kernel has detached its probes. */
#define CLAIM_PATIENCE_NS (500 * NS_PER_MS)
#define CLAIM_RETRY_US 10000

#define ANNOUNCEMENT_MAP "pg_unpinned"
#define ANNOUNCED_NAME_SIZE 72

struct unpinned_announcement {
	char name[ANNOUNCED_NAME_SIZE];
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

/* "cannot ACTION PATH", for errno. It is never -ENOENT. */
static int pins_error(const char *action, const char *path, struct error *error)
{
	if (errno == EACCES || errno == EPERM)
		return error_set(error, -errno, "cannot %s %s: permission denied; run as root",
				 action, path);
	/* To the callers, -ENOENT is an absent rule or target. */
	int code = error_errno(error, "cannot %s %s", action, path);

	return code == -ENOENT ? -ENODEV : code;
}

/* BPFFS/perfgate, once BPFFS is known to be one, and NAME, unless it is NULL, to be valid. */
static int find_root(const char *bpffs, const char *name, char **root, struct error *error)
{
	if (name && (!*name || strpbrk(name, "./")))
		return error_set(error, -EINVAL,
				 "'%s' cannot name a rule: bpffs allows no '.' or '/' in a name",
				 name);
	*root = xasprintf("%s/perfgate", bpffs);
	return bpffs_check(bpffs, error);
}

/* Zeroed if there is none. */
static struct bpf_map_info info_of(int map)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	bpf_obj_get_info_by_fd(map, &info, &size);
	return info;
}

/* The first value of an array. Another version's may be longer or shorter than SIZE. */
static int read_value(int map, void *value, size_t size)
{
	if (map < 0)
		return -errno;

	const struct bpf_map_info info = info_of(map);
	const __u32 key = 0;

	if (info.type != BPF_MAP_TYPE_ARRAY)
		return -(errno = EPROTO);

	auto_free char *bytes = xcalloc(1, MAX(size, info.value_size));

	if (bpf_map_lookup_elem(map, &key, bytes))
		return -errno;
	memcpy(value, bytes, size);
	return 0;
}

static int read_pin(const char *folder, const char *pin, void *value, size_t size)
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

	if (!read_pin(pins->path, "stats", &stats, sizeof(stats)) && stats.owner_pid)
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
	int result = find_root(bpffs, name, &root, error);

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

/* The rest runs in another process than the owner. */

static void add_rule(struct named_rules *rules, struct named_rule rule)
{
	rule.view.stats.pacer[sizeof(rule.view.stats.pacer) - 1] = '\0';
	vec_push(&rules->list, rule);
}

static int is_rule_folder(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && entry->d_name[0] != '.';
}

static int list_folders(const char *bpffs, struct named_rules *names, struct error *error)
{
	auto_free struct dirent **entries = NULL;
	auto_free char *root = NULL;
	int result = find_root(bpffs, NULL, &root, error);

	if (result)
		return result;

	int count = scandir(root, &entries, is_rule_folder, alphasort);

	if (count < 0 && errno != ENOENT)
		return pins_error("read", root, error);
	for (int i = 0; i < count; i++) {
		struct named_rule rule = {};

		memcpy(rule.name, entries[i]->d_name, strlen(entries[i]->d_name));
		vec_push(&names->list, rule);
		free(entries[i]);
	}
	return 0;
}

static int refuse_unknown(const char *bpffs, const char *name, const char *root,
			  struct error *error)
{
	auto_with(named_rules_free) struct named_rules names = {};
	struct nearest nearest = {.wanted = name};

	list_folders(bpffs, &names, error);
	vec_for_each(other, &names.list)
		nearest_offer(&nearest, other->name);
	return error_set(error, -ENOENT, "no rule named '%s' is pinned in %s%s", name, root,
			 *nearest_hint(&nearest) ? nearest.hint : "; 'perfgate status' lists them");
}

/* Returns 1 if the rule's owner lives, and 0 if not. */
static int find_rule(const char *bpffs, const char *name, char **path, struct error *error)
{
	struct flock lock = {.l_type = F_WRLCK};
	auto_free char *root = NULL;
	int result = find_root(bpffs, name, &root, error);

	if (result)
		return result;
	*path = xasprintf("%s/%s", root, name);

	auto_close int folder = open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 && errno == ENOENT)
		return refuse_unknown(bpffs, name, root, error);
	if (folder < 0 || fcntl(folder, F_OFD_GETLK, &lock))
		return pins_error("open", *path, error);
	return lock.l_type != F_UNLCK;
}

static int refuse_while_starting(const char *name, struct error *error)
{
	return error_set(error, -EAGAIN, "rule '%s' is starting or stopping; try again", name);
}

int pins_read(const char *bpffs, const char *name, struct pins_view *view, struct error *error)
{
	auto_free char *path = NULL;
	int live = find_rule(bpffs, name, &path, error);

	if (live < 0)
		return live;
	*view = (struct pins_view){.live = live};

	int result = read_pin(path, "stats", &view->stats, sizeof(view->stats));

	if (!result)
		result = read_pin(path, "enabler", &view->enabler, sizeof(view->enabler));
	if (result == -ENOENT)
		return live ? refuse_while_starting(name, error) : 0;
	errno = -result;
	return result ? pins_error("read the pins in", path, error) : 0;
}

/* Through a mapping, because a map update would also rewrite the fields that others steer. */
static int write_enabler(const char *bpffs, const char *name, size_t offset, __u32 value,
			 struct error *error)
{
	auto_free char *folder = NULL;
	int live = find_rule(bpffs, name, &folder, error);

	if (live < 0)
		return live;
	if (!live)
		return error_set(error, -ESRCH,
				 "rule '%s' is stale: the perfgate that ran it has died. Start it "
				 "again, or remove %s",
				 name, folder);

	auto_free char *path = xasprintf("%s/enabler", folder);
	auto_close int map = bpf_obj_get(path);

	if (map < 0)
		return errno == ENOENT ? refuse_while_starting(name, error)
				       : pins_error("open", path, error);

	__u32 *fields =
		mmap(NULL, sizeof(struct pg_enabler), PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);

	if (fields == MAP_FAILED)
		return pins_error("map", path, error);
	__atomic_store_n(&fields[offset / sizeof(*fields)], value, __ATOMIC_SEQ_CST);
	munmap(fields, sizeof(struct pg_enabler));
	return 0;
}

int pins_set_mode(const char *bpffs, const char *name, enum pg_mode mode, struct error *error)
{
	return write_enabler(bpffs, name, offsetof(struct pg_enabler, mode), mode, error);
}

int pins_set_paused(const char *bpffs, const char *name, bool paused, struct error *error)
{
	return write_enabler(bpffs, name, offsetof(struct pg_enabler, paused), paused, error);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct named_rule *)a)->name, ((const struct named_rule *)b)->name);
}

static bool read_by_id(uint32_t id, void *value, size_t size)
{
	auto_close int map = bpf_map_get_fd_by_id(id);

	return !read_value(map, value, size);
}

/*
 * Whether this map announces a rule of this process's pid namespace. Any of the maps may go at any
 * moment, and then so has the rule.
 */
static bool read_announcement(uint32_t map_id, struct named_rule *rule)
{
	auto_close int map = bpf_map_get_fd_by_id(map_id);
	struct unpinned_announcement found = {};

	if (strcmp(info_of(map).name, ANNOUNCEMENT_MAP) != 0 ||
	    read_value(map, &found, sizeof(found)) || found.pid_namespace != own_pid_namespace())
		return false;
	snprintf(rule->name, sizeof(rule->name), "%.*s", ANNOUNCED_NAME_SIZE - 1, found.name);
	rule->view.live = true;
	return read_by_id(found.stats_id, &rule->view.stats, sizeof(rule->view.stats)) &&
	       read_by_id(found.enabler_id, &rule->view.enabler, sizeof(rule->view.enabler));
}

static int add_unpinned(const char *name, struct named_rules *rules, struct error *error)
{
	int status;

	for (__u32 id = 0; !(status = bpf_map_get_next_id(id, &id));) {
		struct named_rule rule = {};

		if (read_announcement(id, &rule) && (!name || !strcmp(name, rule.name)))
			add_rule(rules, rule);
	}
	vec_sort(&rules->list, by_name);
	return status == -ENOENT
		       ? 0
		       : error_with_remedy(error, status, "cannot look for running rules");
}

static int add_pinned(const char *bpffs, const char *name, struct named_rules *rules,
		      struct error *error)
{
	struct named_rule rule = {.is_pinned = true};
	const int result = pins_read(bpffs, name, &rule.view, error);

	if (result == -EAGAIN)
		rule = (struct named_rule){.is_pinned = true, .is_starting = true};
	else if (result)
		return result;
	if (!rule.view.live) /* they went with the owner */
		rule.view.stats.mapped_bytes = rule.view.stats.open_windows = 0;
	snprintf(rule.name, sizeof(rule.name), "%s", name);
	add_rule(rules, rule);
	return 0;
}

static int add_all_pinned(const char *bpffs, struct named_rules *rules, struct error *error)
{
	auto_with(named_rules_free) struct named_rules folders = {};
	int result = list_folders(bpffs, &folders, error);

	vec_for_each(folder, &folders.list) {
		result = add_pinned(bpffs, folder->name, rules, error);
		if (result && result != -ENOENT) /* -ENOENT: it has just ended */
			return result;
	}
	return folders.list.count ? 0 : result;
}

int pins_list(const char *bpffs, const char *name, struct named_rules *rules, struct error *error)
{
	if (bpffs_default_is_unusable(bpffs)) {
		const int result = add_unpinned(name, rules, error);

		if (result || (name && rules->list.count))
			return result;
		/* One that is read-only here may still hold the pins of others. */
		if (bpffs_check(bpffs, error))
			return name ? error_set(error, -ENOENT,
						"no rule named '%s' is running; 'perfgate status' "
						"lists them",
						name)
				    : 0;
	}
	return name ? add_pinned(bpffs, name, rules, error) : add_all_pinned(bpffs, rules, error);
}
