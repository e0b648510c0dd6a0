#include "elf/identity.h"

#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "os/clock.h"
#include "elf/loaded_code.h"
#include "base/map.h"

#define END_BYTES 4096
/* File times come from a clock that moves with the timer's tick, which may be late. */
#define TICKS_OF_DOUBT 2

static bool is_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool shows_no_write(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && is_same_time(a->st_mtim, b->st_mtim);
}

bool file_is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && shows_no_write(a, b) &&
	       (a->st_dev == b->st_dev || is_same_time(a->st_ctim, b->st_ctim));
}

bool file_is_untouched(const struct stat *a, const struct stat *b)
{
	/* A copy can restore the time of a write, but not this one. */
	return file_is_same(a, b) && is_same_time(a->st_ctim, b->st_ctim);
}

static uint64_t hash_part(uint64_t hash, int fd, off_t offset)
{
	char bytes[END_BYTES];
	const ssize_t size = pread(fd, bytes, sizeof(bytes), offset);

	return size > 0 ? hash_bytes(hash, bytes, size) : hash;
}

struct file_stamp stamp_of(int fd)
{
	struct file_stamp stamp = {0};

	fstat(fd, &stamp.status);
	stamp.ends = hash_part(hash_part(0, fd, 0), fd, MAX(stamp.status.st_size - END_BYTES, 0));
	return stamp;
}

bool stamp_holds(const struct file_stamp *stamp, int fd)
{
	const struct file_stamp now = stamp_of(fd);

	return shows_no_write(&now.status, &stamp->status) && now.ends == stamp->ends;
}

uint64_t file_settled_at(int fd)
{
	struct timespec tick = {0};
	struct stat status;

	if (fstat(fd, &status))
		return now_ns();
	clock_getres(CLOCK_REALTIME_COARSE, &tick);

	/* An owner can set the time of the last write, but the other is also a deletion's. */
	const struct timespec changed = status.st_nlink ? status.st_ctim : status.st_mtim;
	/* Some file systems keep whole seconds. */
	const int64_t doubt = changed.tv_nsec ? TICKS_OF_DOUBT * tick.tv_nsec : (int64_t)NS_PER_S;
	const int64_t settled = file_time(changed) + doubt;

	/* A file server's clock may be ahead. */
	return settled < 0 ? 0 : MIN((uint64_t)settled, now_ns());
}

/* Maps FD, to see whether the kernel's record of that gives the inode in WANTED. */
static bool is_recorded_as(int fd, const struct tracking *wanted)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.mmap_data = 1,
		.mmap2 = 1,
	};
	const size_t page = getpagesize();
	auto_close int event =
		(int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	/* A record with the longest path needs more than a page. */
	const size_t ring_size = 3 * page;
	struct perf_event_mmap_page *ring =
		mmap(NULL, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

	if (ring == MAP_FAILED)
		return false;

	const uint64_t at = ring->data_head;
	const struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t start, length, offset;
		uint32_t major, minor;
		uint64_t inode;
	} *record = (const void *)((const char *)ring + page + at);
	void *file = mmap(NULL, page, PROT_READ, MAP_PRIVATE, fd, 0);
	const bool same = file != MAP_FAILED && at < page && record->start == (uintptr_t)file &&
			  record->inode == wanted->inode &&
			  makedev(record->major, record->minor) == wanted->device;

	if (file != MAP_FAILED)
		munmap(file, page);
	munmap(ring, ring_size);
	return same;
}

bool file_is_mapped(int fd, const struct tracking *mapping, bool scanned)
{
	struct statfs system;
	struct stat status;

	if (fstat(fd, &status) || fstatfs(fd, &system))
		return false;

	const bool same_number = status.st_ino == mapping->inode;

	/* btrfs gives stat() another device than it gives the mapping. */
	if (system.f_type != OVERLAYFS_SUPER_MAGIC)
		return same_number &&
		       (status.st_dev == mapping->device || system.f_type == BTRFS_SUPER_MAGIC);
	/* Depending on the kernel, a mapping has the numbers of the overlay or of a layer. */
	if (!same_number && !is_recorded_as(fd, mapping))
		return false;
	if (!scanned && file_settled_at(fd) <= mapping->time)
		return true;

	/* A write goes to a copy with the same number, while older mappings keep the original. */
	const enum likeness likeness = loaded_code_compare(mapping, fd);

	if (likeness != LIKENESS_UNKNOWN)
		return likeness == LIKENESS_SAME;
	return file_time(status.st_ctim) <= (int64_t)mapping->time;
}
