#include "symbol/names/jit.h"

#include <string.h>
#include <sys/stat.h>

#include "os/clock.h"
#include "base/vec.h"
#include "symbol/names/jit_map.h"

#define HOLD_INTERVAL_NS (10 * NS_PER_MS)
/* File times come from a coarse clock, and a process's start is rounded too. */
#define CLOCK_SLACK_NS (50 * NS_PER_MS)
#define TAIL_BYTES 256

struct jit {
	int fd;
	uint64_t tried_at;
	uint64_t read_at;
	off_t offset;
	uint64_t tail_hash; /* of the bytes before OFFSET, to notice a map that was written anew */
	struct jit_map *names;
	struct module *module;
	struct map sites;
	VEC(struct resolved_site *)
	renamed; /* a stack that is being unwound may still point to them */
};

struct jit *jit_new(void)
{
	struct jit *jit = xcalloc(1, sizeof(*jit));

	jit->fd = -1;
	return jit;
}

static bool free_renamed(struct jit *jit)
{
	const bool any = jit->renamed.count;

	vec_for_each(site, &jit->renamed)
		site_free(*site);
	vec_free(&jit->renamed);
	return any;
}

void jit_free(struct jit *jit)
{
	if (!jit)
		return;
	descriptor_close(&jit->fd);
	if (jit->names)
		jit_map_clear(jit->names);
	free(jit->names);
	free_renamed(jit);
	sites_free(&jit->sites);
	module_release(jit->module);
	free(jit);
}

static char *map_path(const struct jit_process *process)
{
	return xasprintf("/tmp/perf-%u.map", process->identity->own_pid ?: process->pid);
}

/*
 * A link or a mount must not make perfgate read for a process what it could not read itself.
 * Root's public files are allowed, for runtimes that open the map and then change user.
 */
static bool is_its_own(int fd, const struct process_identity *identity)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return false;
	if (status.st_uid != identity->user &&
	    (status.st_uid != 0 || !(status.st_mode & S_IROTH) || status.st_nlink > 1))
		return false;
	/* Otherwise an earlier process with the same pid left it behind. */
	return file_time(status.st_ctim) + (int64_t)CLOCK_SLACK_NS >= (int64_t)identity->started;
}

static int open_map(const struct jit_process *process)
{
	if (process->alive)
		process_read_identity((pid_t)process->pid, process->identity);
	if (!process->identity->own_pid)
		return -1;

	auto_free char *path = map_path(process);
	auto_close int fd = process->alive ? open_in_process_root(process->pid, path, false) : -1;

	/* In a nested pid namespace, a map in perfgate's own root may be any container's. */
	if (fd < 0 && (process->root || !process->identity->nested))
		fd = open_in_root(process->root, path, false);
	return is_its_own(fd, process->identity) ? take_fd(&fd) : -1;
}

void jit_hold(struct jit *jit, const struct jit_process *process)
{
	if (jit->fd >= 0 || now_ns() - jit->tried_at < HOLD_INTERVAL_NS)
		return;
	jit->tried_at = now_ns();

	auto_close int fd = open_map(process);

	if (fd >= 0 && descriptor_claim(fd))
		jit->fd = take_fd(&fd);
}

static uint64_t hash_tail(int fd, off_t end)
{
	char tail[TAIL_BYTES];
	const off_t start = end > TAIL_BYTES ? end - TAIL_BYTES : 0;
	const ssize_t size = pread(fd, tail, end - start, start);

	return size > 0 ? hash_bytes(0, tail, size) : 0;
}

static void read_new_lines(struct jit *jit, int fd)
{
	struct stat status;
	char block[16384];

	if (fstat(fd, &status))
		return;
	if (!jit->names)
		jit->names = xcalloc(1, sizeof(*jit->names));
	if (hash_tail(fd, jit->offset) != jit->tail_hash) {
		jit_map_clear(jit->names);
		jit->offset = 0;
	}
	if (status.st_size - jit->offset > JIT_MAX_FILE_BYTES) {
		jit_map_clear(jit->names);
		jit->offset = status.st_size - JIT_MAX_FILE_BYTES;
		/* Spoils the line that the jump has cut, which could pass for a whole one. */
		jit_map_feed(jit->names, "#", 1);
	}
	for (ssize_t size; jit->offset < status.st_size &&
			   (size = pread(fd, block, sizeof(block), jit->offset)) > 0;
	     jit->offset += size)
		jit_map_feed(jit->names, block, size);
	jit->tail_hash = hash_tail(fd, jit->offset);
}

static void catch_up(struct jit *jit, const struct jit_process *process)
{
	struct stat status;
	const bool linked = jit->fd >= 0 && !fstat(jit->fd, &status) && status.st_nlink;
	auto_close int fresh = linked ? -1 : open_map(process);
	const int fd = fresh >= 0 ? fresh : jit->fd;

	jit->read_at = now_ns();
	if (fd >= 0)
		read_new_lines(jit, fd);
	if (fresh < 0)
		return;
	descriptor_close(&jit->fd);
	if (descriptor_claim(fresh))
		jit->fd = take_fd(&fresh);
}

struct resolved_site *jit_site(struct jit *jit, const struct jit_process *process, uint64_t address,
			       uint64_t time, struct validity *validity)
{
	if (time >= jit->read_at)
		catch_up(jit, process);
	validity_narrow(validity, 0, jit->read_at);

	const char *listed = jit->names ? jit_map_find(jit->names, address) : NULL;
	const char *name = listed ?: "[jit]";
	struct resolved_site *site = map_get(&jit->sites, address);

	if (site && !strcmp(site_function(site), name))
		return site;
	if (site)
		vec_push(&jit->renamed, site);
	if (!jit->module) {
		auto_free char *path = map_path(process);

		jit->module = module_new(MODULE_JIT, path, NULL);
	}
	site = site_named(jit->module, address, xstrdup(name));
	site->flags = listed ? SITE_IN_JIT_MAP : 0;
	map_put(&jit->sites, address, site);
	return site;
}

bool jit_trim(struct jit *jit)
{
	const bool freed = free_renamed(jit);

	return sites_trim(&jit->sites) || freed;
}
