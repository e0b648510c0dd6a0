#include "symbol/image.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "base/elf_file.h"
#include "base/proc_maps.h"
#include "symbol/code.h"

/* Names outlast the last process for a while, for programs that are run again and again. */
#define SECONDS_KEPT_UNMAPPED 30
#define MAX_UNMAPPED 256
/* Symbols and debug data are dropped when no new address has needed them for this long. */
#define SECONDS_KEPT_LOADED 120

/* Tells whether a file was written to. */
struct stamp {
	off_t size;
	struct timespec modified;
};

struct identity {
	struct build_id build_id;
	/* The rest serve where there is no build id. */
	uint64_t device;
	uint64_t inode;
	uint64_t mapped_time;
};

struct image {
	struct image *next;
	unsigned int references; /* from mappings */
	uint64_t key;
	struct identity identity;
	struct module *module;

	bool found;
	bool unreadable; /* when its names were wanted */
	struct stamp stamp;
	int fd;

	struct code *code;
	struct map sites;
	unsigned int seconds_unmapped;
	unsigned int seconds_unread;
};

static struct stamp stamp_of(int fd)
{
	struct stat status = {0};

	fstat(fd, &status);
	return (struct stamp){status.st_size, status.st_mtim};
}

static bool is_unchanged(const struct stamp *stamp, int fd)
{
	const struct stamp now = stamp_of(fd);

	return now.size == stamp->size && now.modified.tv_sec == stamp->modified.tv_sec &&
	       now.modified.tv_nsec == stamp->modified.tv_nsec;
}

static bool has_inode(const struct identity *identity, int fd, bool by_path)
{
	struct statfs system;
	struct stat status;

	if (fstat(fd, &status) || fstatfs(fd, &system) || status.st_ino != identity->inode)
		return false;
	/* These two give stat() another device than they give the mapping. */
	if (status.st_dev != identity->device && system.f_type != OVERLAYFS_SUPER_MAGIC &&
	    system.f_type != BTRFS_SUPER_MAGIC)
		return false;
	/* Once nothing maps a file, it can be rewritten, or its number can go to a new one. */
	return !by_path || file_change_time(&status) <= (int64_t)identity->mapped_time;
}

/* Returns FD if it is the file that IDENTITY means, and else closes it. */
static int verified(const struct identity *identity, int fd, bool by_path)
{
	auto_close int candidate = fd;
	auto_elf Elf *elf = elf_file_open(fd);

	if (!elf)
		return -1;
	if (!identity->build_id.size)
		return has_inode(identity, fd, by_path) ? take_fd(&candidate) : -1;

	const struct build_id id = elf_file_build_id(elf);

	return build_id_equal(&id, &identity->build_id) ? take_fd(&candidate) : -1;
}

static int find_file(const struct identity *identity, const char *path, const struct mapped_at *at)
{
	int fd = verified(identity, open_mapped_file(at->tid, at->start, at->end), false);

	if (fd < 0)
		fd = verified(identity, open_in_thread_root(at->tid, path, true), true);
	if (fd < 0 && at->root)
		fd = verified(identity, open_in_root(at->root, path, true), true);
	if (fd < 0)
		fd = verified(identity, open_in_root(NULL, path, true), true);
	return fd;
}

static uint64_t key_of(const struct identity *identity, const char *path)
{
	const uint64_t hash = hash_bytes(0, path, strlen(path));

	if (identity->build_id.size)
		return hash_bytes(hash, identity->build_id.bytes, identity->build_id.size);
	return hash_mix(hash_mix(hash, identity->device), identity->inode);
}

static struct image *add_image(struct images *images, const struct identity *identity,
			       enum module_kind kind, const char *path)
{
	struct image *image = xcalloc(1, sizeof(*image));

	image->key = key_of(identity, path);
	image->identity = *identity;
	image->module = module_new(kind, path, build_id_text(&identity->build_id));
	image->fd = -1;
	image->next = images->all;
	images->all = image;
	map_put(&images->by_identity, image->key, image);
	return image;
}

static struct build_id build_id_of(int fd)
{
	auto_elf Elf *elf = elf_file_open(fd);

	return elf ? elf_file_build_id(elf) : (struct build_id){0};
}

/* Whether IMAGE, which has the same identity, can stand for the file at FD too. */
static bool can_reuse(const struct image *image, int fd)
{
	if (fd < 0)
		return image->identity.build_id.size || !image->found;
	return !image->unreadable &&
	       (image->identity.build_id.size || is_unchanged(&image->stamp, fd));
}

struct image *images_get(struct images *images, const struct tracking *mapping,
			 const struct root *root)
{
	const struct mapped_at at = {mapping->tid, mapping->start, mapping->start + mapping->length,
				     root};
	auto_free char *path = xstrndup(mapping->name, mapped_path_length(mapping->name));
	struct identity identity = {{0}, mapping->device, mapping->inode, mapping->time};

	if (mapping->build_id_size <= sizeof(mapping->build_id)) {
		identity.build_id.size = mapping->build_id_size;
		memcpy(identity.build_id.bytes, mapping->build_id, mapping->build_id_size);
	}

	struct image *image = map_get(&images->by_identity, key_of(&identity, path));

	if (image && image->fd >= 0 && !image->unreadable && is_unchanged(&image->stamp, image->fd))
		return image_share(image);

	auto_close int fd = find_file(&identity, path, &at);

	if (!identity.build_id.size)
		identity.build_id = build_id_of(fd);
	image = map_get(&images->by_identity, key_of(&identity, path));
	if (!image || !can_reuse(image, fd))
		image = add_image(images, &identity, MODULE_FILE, path);
	if (fd >= 0) {
		image->found = true;
		image->stamp = stamp_of(fd);
		descriptor_close(&image->fd);
		if (descriptor_claim(fd))
			image->fd = take_fd(&fd);
	}
	return image_share(image);
}

/* Every native process has the same vdso as perfgate. */
static int open_own_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	auto_close int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (!image || fd < 0)
		return -1;

	const size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;

	return write(fd, image, size) == (ssize_t)size ? take_fd(&fd) : -1;
}

struct image *images_get_vdso(struct images *images)
{
	if (!images->vdso) {
		auto_close int fd = open_own_vdso();
		const struct identity identity = {.build_id = build_id_of(fd)};

		images->vdso = image_share(add_image(images, &identity, MODULE_VDSO, "[vdso]"));
	}
	return image_share(images->vdso);
}

struct image *image_share(struct image *image)
{
	if (image) {
		image->references++;
		image->seconds_unmapped = 0;
	}
	return image;
}

void image_release(struct image *image)
{
	if (image)
		image->references--;
}

bool image_was_found(const struct image *image)
{
	return image->found;
}

static int reopen(const struct image *image, const struct mapped_at *at)
{
	if (image->module->kind == MODULE_VDSO)
		return open_own_vdso();

	auto_close int fd = find_file(&image->identity, image->module->path, at);

	if (fd >= 0 && image->found && !image->identity.build_id.size &&
	    !is_unchanged(&image->stamp, fd))
		return -1;
	return take_fd(&fd);
}

static void load(struct image *image, const struct mapped_at *at)
{
	const bool held = image->fd >= 0 && is_unchanged(&image->stamp, image->fd);
	auto_close int reopened = held ? -1 : reopen(image, at);
	const int fd = held ? image->fd : reopened;
	const struct stamp stamp = held ? image->stamp : stamp_of(fd);

	image->code = code_read(fd, image->module->path, root_descriptor(at->root));
	/* What was read while the file was being written may be a mix of two builds. */
	if (image->code && !is_unchanged(&stamp, fd))
		code_free(take(image->code));
	image->unreadable = !image->code;
}

struct site *image_site(struct image *image, uint64_t offset, const struct mapped_at *at)
{
	struct site *site = map_get(&image->sites, offset);

	if (site)
		return site;
	if (!image->code && !image->unreadable)
		load(image, at);
	image->seconds_unread = 0;
	site = code_site(image->code, image->module, offset, root_descriptor(at->root));
	map_put(&image->sites, offset, site);
	return site;
}

static void free_image(struct images *images, struct image *image)
{
	if (map_get(&images->by_identity, image->key) == image)
		map_remove(&images->by_identity, image->key);
	sites_free(&image->sites);
	code_free(image->code);
	descriptor_close(&image->fd);
	module_release(image->module);
	free(image);
}

bool images_trim(struct images *images)
{
	bool freed_sites = false;
	size_t unmapped = 0;

	for (struct image **link = &images->all, *image; (image = *link);) {
		if (!image->references) {
			/* An open file would keep its file system from being unmounted. */
			descriptor_close(&image->fd);
			if (!image->sites.count || ++unmapped > MAX_UNMAPPED ||
			    ++image->seconds_unmapped > SECONDS_KEPT_UNMAPPED) {
				*link = image->next;
				free_image(images, image);
				continue;
			}
		}
		if (image->code && ++image->seconds_unread > SECONDS_KEPT_LOADED &&
		    image->fd >= 0 && is_unchanged(&image->stamp, image->fd))
			code_free(take(image->code));
		freed_sites |= sites_trim(&image->sites);
		link = &image->next;
	}
	return freed_sites;
}

void images_free(struct images *images)
{
	while (images->all) {
		struct image *image = images->all;

		images->all = image->next;
		free_image(images, image);
	}
	map_free(&images->by_identity);
}
