#include "daemon/store.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "os/clock.h"
#include "base/log.h"
#include "daemon/capture_files.h"
#include "elf/identity.h"

/* The captures being written share this part of the limit, so most of it holds history. */
#define OPEN_SHARE 4
/* Below this, a capture is mostly its empty tables, and rotating it would gain nothing. */
#define SMALLEST_FULL_CAPTURE (384 * 1024ULL)
#define FAST_GROWTH_PERIOD_NS (100 * NS_PER_MS)
#define USUAL_PERIOD_NS NS_PER_S
/* Finds out about captures that someone else deleted. */
#define RESCAN_PERIOD_NS (300 * NS_PER_S)

struct open_capture {
	char *path;
	uint64_t bytes;
	bool wants_rotation;
	bool elsewhere; /* in an earlier output folder */
};

struct store {
	pthread_mutex_t lock;
	struct store_folder folder;
	uint64_t limit;
	uint64_t last_stamp_ms;
	VEC(struct open_capture) open;

	uint64_t open_bytes;
	uint64_t finished_bytes;
	uint64_t next_scan;   /* 0: finished_bytes is out of date */
	uint64_t burst_bytes; /* the most that the open captures lately grew between two looks */
	uint64_t captures_deleted;
	bool warned_of_deleting;
	bool warned_of_excess;
};

struct store *store_new(void)
{
	struct store *store = xmalloc(sizeof(*store));

	*store = (struct store){.lock = PTHREAD_MUTEX_INITIALIZER};
	return store;
}

void store_free(struct store *store)
{
	vec_for_each(capture, &store->open)
		free(capture->path);
	vec_free(&store->open);
	store_folder_free(&store->folder);
	free(store);
}

static int make_folders(const char *path, struct error *error)
{
	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');

		auto_free char *part = xstrndup(path, end - path);

		if (mkdir(part, end[strspn(end, "/")] ? 0755 : 0700) && errno != EEXIST)
			return error_errno(error, "cannot create the output folder %s", part);
	}
	return 0;
}

static bool is_same_file(int a, int b)
{
	struct stat first;
	struct stat second;

	return !fstat(a, &first) && !fstat(b, &second) && file_is_same_inode(&first, &second);
}

int store_claim(const struct store *store, const char *output, struct store_folder *folder,
		struct error *error)
{
	int result = make_folders(output, error);

	if (result)
		return result;

	auto_close int fd = open(output, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_free char *path = fd < 0 ? NULL : realpath(output, NULL);

	if (!path || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		return error_errno(error, "cannot write to the output folder %s", output);
	/* A duplicate shares the lock that is held already. */
	if (store->folder.path && is_same_file(fd, store->folder.fd))
		dup3(store->folder.fd, fd, O_CLOEXEC);
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return error_set(error, -EBUSY,
				 "another perfgate daemon is writing to %s; "
				 "stop it, or choose another output",
				 output);
	*folder = (struct store_folder){take(path), take_fd(&fd)};
	return 0;
}

void store_folder_free(struct store_folder *folder)
{
	if (folder->path)
		close(folder->fd);
	free(take(folder->path));
}

void store_configure(struct store *store, struct store_folder *folder, uint64_t limit)
{
	pthread_mutex_lock(&store->lock);
	if (store->folder.path && strcmp(store->folder.path, folder->path) != 0)
		vec_for_each(capture, &store->open)
			capture->elsewhere = capture->wants_rotation = true;
	store_folder_free(&store->folder);
	store->folder = (struct store_folder){take(folder->path), folder->fd};
	store->limit = limit;
	store->next_scan = 0;
	store->warned_of_deleting = store->warned_of_excess = false;
	pthread_mutex_unlock(&store->lock);
}

int store_reserve(struct store *store, const char *rule, char **path, struct error *error)
{
	pthread_mutex_lock(&store->lock);

	auto_free char *folder = xasprintf("%s/%s", store->folder.path, rule);
	int result = make_folders(folder, error);

	if (!result) {
		store->last_stamp_ms =
			MAX(store->last_stamp_ms + 1, clock_ns(CLOCK_REALTIME) / NS_PER_MS);
		*path = capture_file_path(store->folder.path, rule, store->last_stamp_ms);
		vec_push(&store->open, (struct open_capture){.path = xstrdup(*path)});
	}
	pthread_mutex_unlock(&store->lock);
	return result;
}

static struct open_capture *find_open(const struct store *store, const char *path)
{
	vec_for_each(capture, &store->open)
		if (!strcmp(capture->path, path))
			return capture;
	return NULL;
}

void store_release(struct store *store, const char *path)
{
	pthread_mutex_lock(&store->lock);

	struct open_capture *capture = find_open(store, path);

	if (capture) {
		if (!capture->elsewhere)
			store->finished_bytes += capture_file_bytes(path);
		free(capture->path);
		*capture = store->open.items[--store->open.count];
	}
	pthread_mutex_unlock(&store->lock);
}

bool store_wants_rotation(struct store *store, const char *path)
{
	pthread_mutex_lock(&store->lock);

	const struct open_capture *capture = find_open(store, path);
	bool wanted = capture && capture->wants_rotation;

	pthread_mutex_unlock(&store->lock);
	return wanted;
}

static void measure_open(struct store *store)
{
	uint64_t share = store->limit / OPEN_SHARE / MAX(store->open.count, 1);
	uint64_t growth = 0;

	store->open_bytes = 0;
	vec_for_each(capture, &store->open) {
		if (capture->elsewhere)
			continue;

		uint64_t bytes = capture_file_bytes(capture->path);

		if (bytes > capture->bytes) {
			growth += bytes - capture->bytes;
			capture->wants_rotation |= bytes > MAX(share, SMALLEST_FULL_CAPTURE);
		}
		capture->bytes = bytes;
		store->open_bytes += bytes;
	}
	store->burst_bytes = MAX(growth, store->burst_bytes - store->burst_bytes / 64);
}

/*
 * Room is made before it is needed: for the next writes, and because finishing a capture briefly
 * holds its log twice.
 */
static uint64_t room_for_finished(const struct store *store)
{
	uint64_t reserve = MAX(store->open_bytes + 2 * store->burst_bytes, store->limit / 16);
	uint64_t taken = store->open_bytes + MIN(reserve, store->limit / 2);

	return store->limit > taken ? store->limit - taken : 0;
}

static void delete_oldest(struct store *store, uint64_t room)
{
	struct capture_files files = {};

	capture_files_scan(store->folder.path, &files);
	store->finished_bytes = 0;
	vec_for_each(file, &files.list)
		if (!find_open(store, file->path))
			store->finished_bytes += file->bytes;
	vec_for_each(file, &files.list) {
		if (store->finished_bytes <= room)
			break;
		if (find_open(store, file->path))
			continue;

		int result = capture_file_delete(file->path);

		if (!result) {
			store->finished_bytes -= file->bytes;
			store->captures_deleted++;
		} else if (!store->warned_of_deleting) {
			log_line(NULL, "cannot delete %s to stay within disk-limit: %s", file->path,
				 strerror(-result));
			store->warned_of_deleting = true;
		}
	}
	capture_files_free(&files);
}

uint64_t store_enforce(struct store *store, uint64_t now)
{
	pthread_mutex_lock(&store->lock);
	measure_open(store);

	uint64_t room = room_for_finished(store);

	if (store->finished_bytes > room || now >= store->next_scan) {
		delete_oldest(store, room);
		store->next_scan = now + RESCAN_PERIOD_NS;
	}
	if (store->open_bytes > store->limit && !store->warned_of_excess) {
		log_line(NULL, "the captures being written exceed disk-limit by themselves; "
			       "raise it, or keep fewer windows");
		store->warned_of_excess = true;
	}

	bool grows_fast = store->burst_bytes > store->limit / 32;

	pthread_mutex_unlock(&store->lock);
	return now + (grows_fast ? FAST_GROWTH_PERIOD_NS : USUAL_PERIOD_NS);
}

struct store_usage store_usage(struct store *store)
{
	pthread_mutex_lock(&store->lock);

	struct store_usage usage = {store->finished_bytes, store->limit, store->captures_deleted};

	vec_for_each(capture, &store->open)
		usage.bytes += capture->elsewhere ? 0 : capture->bytes;
	pthread_mutex_unlock(&store->lock);
	return usage;
}
