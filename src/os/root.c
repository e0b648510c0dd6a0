#include "os/root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "os/proc_maps.h"
#include "os/files.h"

/* Events, probes and captures need the rest. */
#define SHARE_OF_DESCRIPTORS 4
#define MAX_DESCRIPTORS 8192
#define SPARE_DESCRIPTORS 16

struct process_root {
	unsigned int references;
	struct process_roots *owner;
	uint64_t identity;
	int fd;
};

static atomic_ulong descriptors_held;

bool descriptor_claim(int fd)
{
	struct rlimit limit = {0};
	const unsigned long held = atomic_fetch_add(&descriptors_held, 1);

	getrlimit(RLIMIT_NOFILE, &limit);
	/* A new descriptor is the lowest free one, so its number shows how full the table is. */
	if (held < limit.rlim_cur / SHARE_OF_DESCRIPTORS && held < MAX_DESCRIPTORS &&
	    (rlim_t)fd + SPARE_DESCRIPTORS < limit.rlim_cur)
		return true;
	atomic_fetch_sub(&descriptors_held, 1);
	return false;
}

void descriptor_close(int *fd)
{
	if (*fd < 0)
		return;
	close(take_fd(fd));
	atomic_fetch_sub(&descriptors_held, 1);
}

int open_process_root(uint32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/root", proc_live_thread(pid));
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* The mount tells apart two namespaces that share a directory but not what is mounted below it. */
static uint64_t identity_of(int directory, const char *path)
{
	struct statx status = {0};

	statx(directory, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status);
	return hash_mix(hash_mix(0, status.stx_mnt_id), status.stx_ino);
}

bool root_of_process(struct process_roots *roots, uint32_t pid, struct process_root **root)
{
	auto_close int fd = open_process_root(pid);

	if (fd < 0)
		return false;

	const uint64_t identity = identity_of(fd, "");

	*root = root_share(map_get(&roots->by_identity, identity));
	if (*root || identity == identity_of(AT_FDCWD, "/"))
		return true;
	if (!descriptor_claim(fd))
		return false;
	*root = xmalloc(sizeof(**root));
	**root = (struct process_root){1, roots, identity, take_fd(&fd)};
	map_put(&roots->by_identity, identity, *root);
	return true;
}

struct process_root *root_share(struct process_root *root)
{
	if (root)
		root->references++;
	return root;
}

void root_release(struct process_root *root)
{
	if (!root || --root->references)
		return;
	map_remove(&root->owner->by_identity, root->identity);
	descriptor_close(&root->fd);
	free(root);
}

int root_descriptor(const struct process_root *root)
{
	return root ? root->fd : -1;
}

int open_in_root(const struct process_root *root, const char *path, bool follow_last_link)
{
	auto_close int own = root ? -1 : open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	return untrusted_open_in(root ? root->fd : own, path, follow_last_link);
}

int open_in_process_root(uint32_t pid, const char *path, bool follow_last_link)
{
	auto_close int root = open_process_root(pid);

	return root < 0 ? -errno : untrusted_open_in(root, path, follow_last_link);
}

int file_open_in(pid_t pid, const char *path)
{
	return pid ? open_in_process_root(pid, path, true) : untrusted_open(path);
}
