#include "symbol/space/image.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "arch/machine.h"
#include "os/clock.h"
#include "elf/file.h"
#include "os/proc_maps.h"
#include "symbol/names/elf_code.h"
#include "elf/identity.h"
#include "symbol/runtime/runtimes.h"

/* Names outlast the last process for a while, for programs that are run again and again. */
#define KEPT_UNMAPPED_NS (30 * NS_PER_S)
#define MAX_UNMAPPED 256
/* Symbols and debug data are dropped when no new address has needed them for this long. */
#define KEPT_LOADED_NS (120 * NS_PER_S)

struct image {
	struct image *next;
	unsigned int references; /* from mappings */
	uint64_t key;
	struct build_id build_id;
	struct module *module;

	bool found;
	bool unreadable; /* when its names were wanted */
	/* Until it is found, its first sighting, without the name. */
	struct tracking sighting;
	bool scanned;
	/* Afterwards, the last file that was found to hold it. */
	uint64_t inode_key;
	struct file_stamp stamp;
	uint64_t settled_at;
	int fd;

	struct runtime_build *runtime; /* or NULL */
	VEC(GElf_Phdr) segments;       /* if there is a runtime */

	struct elf_code *code;
	struct map sites;
	uint64_t unmapped_at; /* or 0 */
	uint64_t read_at;
};

/* The ways to a mapped file, from the surest on. */
enum file_route {
	ROUTE_MAPPING,
	ROUTE_PROCESS_ROOT,
	ROUTE_KNOWN_ROOT,
	ROUTE_OWN_ROOT,
	ROUTE_COUNT
};

static int open_by(enum file_route route, const char *path, const struct mapped_at *at)
{
	if (route == ROUTE_MAPPING)
		return mapped_file_open(proc_live_thread(at->pid), at->start, at->end);
	if (route == ROUTE_PROCESS_ROOT)
		return open_in_process_root(at->pid, path, true);
	if (route == ROUTE_KNOWN_ROOT && !at->root)
		return -1;
	return open_in_root(route == ROUTE_KNOWN_ROOT ? at->root : NULL, path, true);
}

/* Gives a descriptor, or -ESTALE if only other files were found, or -ENOENT. */
static int find_file(const struct tracking *mapping, bool scanned, const char *path,
		     const struct mapped_at *at)
{
	int err = -ENOENT;

	for (enum file_route route = 0; route < ROUTE_COUNT; route++) {
		auto_close int fd = open_by(route, path, at);
		auto_elf Elf *elf = elf_file_open(fd);

		if (elf && file_is_mapped(fd, mapping, scanned))
			return take_fd(&fd);
		if (elf)
			err = -ESTALE;
	}
	return err;
}

static struct image *image_share(struct image *image)
{
	if (image) {
		image->references++;
		image->unmapped_at = 0;
	}
	return image;
}

static void image_release(struct image *image)
{
	if (image)
		image->references--;
}

static uint64_t key_of_inode(const char *path, uint64_t device, uint64_t inode)
{
	return hash_mix(hash_mix(hash_text(0, path), device), inode);
}

static struct image *add_image(struct images *images, uint64_t key, const struct build_id *id,
			       enum module_kind kind, const char *path)
{
	struct image *image = xcalloc(1, sizeof(*image));

	image->key = key;
	image->build_id = *id;
	image->module = module_new(kind, path, build_id_text(id));
	image->fd = -1;
	image->next = images->all;
	images->all = image;
	map_put(&images->by_identity, key, image);
	return image;
}

static struct build_id build_id_of(int fd)
{
	auto_elf Elf *elf = elf_file_open(fd);

	return elf ? elf_file_build_id(elf) : (struct build_id){0};
}

static bool is_held(const struct image *image)
{
	return image->fd >= 0 && stamp_holds(&image->stamp, image->fd);
}

static void forget_inode(struct images *images, const struct image *image)
{
	if (map_get(&images->by_inode, image->inode_key) == image)
		map_remove(&images->by_inode, image->inode_key);
}

static void seek_runtime(struct image *image, int fd)
{
	const char *path = image->module->path;

	if (!runtime_may_be_in(path))
		return;

	auto_with(cleanup_binary) struct binary *binary =
		binary_new(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, 0);

	image->runtime = runtime_recognise(binary);
	if (image->runtime)
		vec_for_each(segment, &binary->segments)
			vec_push(&image->segments, *segment);
}

/* Takes FD. Copies of one build share an image. */
static struct image *image_of_file(struct images *images, const char *path, uint64_t inode_key,
				   int fd)
{
	const struct file_stamp stamp = stamp_of(fd);
	const struct build_id id = build_id_of(fd);
	const uint64_t key =
		id.size ? hash_bytes(hash_text(0, path), id.bytes, id.size) : inode_key;
	struct image *image = map_get(&images->by_identity, key);

	if (!image || !image->found || image->unreadable ||
	    (!id.size && !stamp_holds(&image->stamp, fd))) {
		image = add_image(images, key, &id, MODULE_FILE, path);
		seek_runtime(image, fd);
	}
	forget_inode(images, image);
	map_put(&images->by_inode, inode_key, image);
	image->inode_key = inode_key;
	image->found = true;
	image->stamp = stamp;
	image->settled_at = file_settled_at(fd);
	descriptor_close(&image->fd);
	if (descriptor_claim(fd))
		image->fd = fd;
	else
		close(fd);
	return image;
}

static struct image *image_of_missing_file(struct images *images, const char *path,
					   const struct tracking *mapping, bool scanned)
{
	const uint64_t key = ~key_of_inode(path, mapping->device, mapping->inode);
	struct image *image = map_get(&images->by_identity, key);

	if (image && !image->found && image->sighting.time <= mapping->time)
		return image;
	image = add_image(images, key, &(struct build_id){0}, MODULE_FILE, path);
	image->sighting = *mapping;
	image->sighting.name = NULL;
	image->scanned = scanned;
	return image;
}

static struct mapped_content content_of(struct images *images, struct image *image, uint64_t since)
{
	struct mapped_content content = {image_share(image), image->settled_at, NULL};

	if (content.from > since) {
		struct image *unknown = image_of_missing_file(images, image->module->path,
							      &(struct tracking){0}, false);

		unknown->unreadable = true;
		content.earlier = image_share(unknown);
	}
	return content;
}

struct mapped_content images_get(struct images *images, const struct tracking *mapping,
				 bool scanned, uint64_t since, const struct mapped_at *at)
{
	auto_free char *path = xstrndup(mapping->name, mapped_path_length(mapping->name));
	const uint64_t inode_key = key_of_inode(path, mapping->device, mapping->inode);
	struct image *image = map_get(&images->by_inode, inode_key);

	if (image && !image->unreadable && is_held(image) &&
	    file_is_mapped(image->fd, mapping, scanned)) {
		/* Another build may have been copied over it, and then this one again. */
		image->settled_at = file_settled_at(image->fd);
		return content_of(images, image, since);
	}

	const int fd = find_file(mapping, scanned, path, at);

	image = fd < 0 ? image_of_missing_file(images, path, mapping, scanned)
		       : image_of_file(images, path, inode_key, fd);
	/* Once its process has gone, the other file could no longer be told from it. */
	image->unreadable |= fd == -ESTALE;
	return content_of(images, image, since);
}

struct mapped_content images_get_moved(struct images *images, const struct moved_text *text)
{
	struct stat status = {0};

	fstat(text->fd, &status);
	return (struct mapped_content){
		.image = image_share(image_of_file(
			images, text->path, key_of_inode(text->path, status.st_dev, status.st_ino),
			fcntl(text->fd, F_DUPFD_CLOEXEC, 0)))};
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

struct mapped_content images_get_vdso(struct images *images)
{
	if (!images->vdso) {
		auto_close int fd = open_own_vdso();
		const struct build_id id = build_id_of(fd);

		images->vdso = image_share(add_image(images, 0, &id, MODULE_VDSO, "[vdso]"));
	}
	return (struct mapped_content){.image = image_share(images->vdso)};
}

struct mapped_content content_share(const struct mapped_content *content)
{
	return (struct mapped_content){image_share(content->image), content->from,
				       image_share(content->earlier)};
}

void content_release(const struct mapped_content *content)
{
	image_release(content->image);
	image_release(content->earlier);
}

bool image_was_found(const struct image *image)
{
	return image->found;
}

struct runtime_build *image_runtime(const struct image *image, uint64_t offset, uint64_t *address)
{
	vec_for_each(segment, &image->segments) {
		const uint64_t first_page = segment->p_offset / PAGE_BYTES * PAGE_BYTES;

		if (segment->p_flags & PF_X && offset >= first_page &&
		    offset < segment->p_offset + segment->p_filesz) {
			*address = offset - segment->p_offset + segment->p_vaddr;
			return image->runtime;
		}
	}
	return NULL;
}

static bool is_in_file(const struct image *image, int fd)
{
	const struct build_id id = build_id_of(fd);

	return image->build_id.size ? build_id_equal(&id, &image->build_id)
				    : fd >= 0 && stamp_holds(&image->stamp, fd);
}

/* There may have been no descriptor to spare when it was first sought. */
static int find_late(struct image *image, const struct mapped_at *at)
{
	auto_close int fd = find_file(&image->sighting, image->scanned, image->module->path, at);

	if (fd < 0 || file_settled_at(fd) > image->sighting.time)
		return -1;
	image->found = true;
	image->stamp = stamp_of(fd);
	return take_fd(&fd);
}

static int reopen(struct image *image, const struct mapped_at *at)
{
	if (image->module->kind == MODULE_VDSO)
		return open_own_vdso();
	if (!image->found)
		return find_late(image, at);
	for (enum file_route route = 0; route < ROUTE_COUNT; route++) {
		auto_close int fd = open_by(route, image->module->path, at);

		if (is_in_file(image, fd))
			return take_fd(&fd);
	}
	return -1;
}

static struct resolved_site *read_site(struct image *image, struct code_place place,
				       const struct mapped_at *at)
{
	const bool held = is_held(image);
	auto_close int reopened = held || image->unreadable ? -1 : reopen(image, at);
	const struct file_stamp stamp = held ? image->stamp : stamp_of(reopened);
	struct code_source source = {held ? image->fd : reopened, root_descriptor(at->root)};
	const bool loading = !image->code && !image->unreadable;

	if (loading)
		image->code = elf_code_read(&source, image->module->path);

	struct resolved_site *site = elf_code_site(image->code, image->module, place, &source);

	/* What was read while the file was being written may be a mix of two builds. */
	if (source.fd >= 0 && !stamp_holds(&stamp, source.fd)) {
		if (loading)
			elf_code_free(take(image->code));
		source.fd = -1;
		site_free(site);
		site = elf_code_site(image->code, image->module, place, &source);
	}
	image->unreadable = !image->code;
	return site;
}

struct resolved_site *image_site(struct image *image, struct code_place place,
				 const struct mapped_at *at)
{
	const uint64_t key = place.offset << 1 | place.is_call;
	struct resolved_site *site = map_get(&image->sites, key);

	if (site)
		return site;
	image->read_at = now_ns();
	site = read_site(image, place, at);
	runtime_mark_frames(image->runtime, site->location);
	map_put(&image->sites, key, site);
	return site;
}

static void free_image(struct images *images, struct image *image)
{
	if (map_get(&images->by_identity, image->key) == image)
		map_remove(&images->by_identity, image->key);
	forget_inode(images, image);
	sites_free(&image->sites);
	elf_code_free(image->code);
	runtime_build_release(image->runtime);
	vec_free(&image->segments);
	descriptor_close(&image->fd);
	module_release(image->module);
	free(image);
}

bool images_trim(struct images *images, uint64_t now)
{
	bool freed_sites = false;
	size_t unmapped = 0;

	for (struct image **link = &images->all, *image; (image = *link);) {
		if (!image->references) {
			/* An open file would keep its file system from being unmounted. */
			descriptor_close(&image->fd);
			image->unmapped_at = image->unmapped_at ?: now;
			if (!image->sites.count || ++unmapped > MAX_UNMAPPED ||
			    now > image->unmapped_at + KEPT_UNMAPPED_NS) {
				*link = image->next;
				free_image(images, image);
				continue;
			}
		}
		if (image->code && now > image->read_at + KEPT_LOADED_NS && is_held(image))
			elf_code_free(take(image->code));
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
	map_free(&images->by_inode);
}
