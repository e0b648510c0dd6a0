#include "gate/control.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/nearest.h"
#include "os/bpffs.h"
#include "os/limits.h"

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
	int result = pins_find_root(bpffs, NULL, &root, error);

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
	int result = pins_find_root(bpffs, name, &root, error);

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

int control_read(const char *bpffs, const char *name, struct pins_view *view, struct error *error)
{
	auto_free char *path = NULL;
	int live = find_rule(bpffs, name, &path, error);

	if (live < 0)
		return live;
	*view = (struct pins_view){.live = live};

	int result = pins_read_value(path, "stats", &view->stats, sizeof(view->stats));

	if (!result)
		result = pins_read_value(path, "enabler", &view->enabler, sizeof(view->enabler));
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

int control_set_mode(const char *bpffs, const char *name, enum pg_mode mode, struct error *error)
{
	return write_enabler(bpffs, name, offsetof(struct pg_enabler, mode), mode, error);
}

int control_set_paused(const char *bpffs, const char *name, bool paused, struct error *error)
{
	return write_enabler(bpffs, name, offsetof(struct pg_enabler, paused), paused, error);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct named_rule *)a)->name, ((const struct named_rule *)b)->name);
}

static int add_unpinned(const char *name, struct named_rules *rules, struct error *error)
{
	int status;

	for (__u32 id = 0; !(status = bpf_map_get_next_id(id, &id));) {
		struct named_rule rule = {};

		if (pins_read_announcement(id, rule.name, &rule.view) &&
		    (!name || !strcmp(name, rule.name)))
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
	const int result = control_read(bpffs, name, &rule.view, error);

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

int control_list(const char *bpffs, const char *name, struct named_rules *rules,
		 struct error *error)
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
