#include "capture/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"

/* Two bytes of SQLite's header say whether the file has a write-ahead log. */
#define HEADER_JOURNAL_OFFSET 18
static const unsigned char without_log[] = {1, 1};
static const unsigned char with_log[] = {2, 2};

static const char *const side_suffixes[] = {"-wal", "-shm", "-journal"};

/* On the first byte, which SQLite never locks. */
static const struct flock writer_lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};

int capture_file_error(const struct capture_file *file, sqlite3 *db, struct error *error)
{
	const int status = sqlite3_errcode(db) & 0xff;
	int cause = 0;

	if (status == SQLITE_FULL)
		cause = ENOSPC;
	else if (status == SQLITE_IOERR || status == SQLITE_CANTOPEN)
		cause = sqlite3_system_errno(db);
	return error_set(error, cause ? -cause : -EIO, "cannot write %s: %s%s", file->path,
			 cause ? strerror(cause) : sqlite3_errmsg(db),
			 cause == ENOSPC ? "; free some space" : "");
}

/* A log left by an earlier file of this name would be replayed into the new one. */
static int remove_side_files(const char *path, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(side_suffixes); i++) {
		auto_free char *side = xasprintf("%s%s", path, side_suffixes[i]);

		if (unlink(side) && errno != ENOENT)
			return error_errno(error, "cannot remove %s", side);
	}
	return 0;
}

static bool fill(int fd, const unsigned char *image, size_t size, uid_t owner, gid_t group)
{
	if (fchmod(fd, 0600) || fchown(fd, owner, group) || fcntl(fd, F_OFD_SETLK, &writer_lock))
		return false;
	for (size_t done = 0; done < size;) {
		const ssize_t written = write(fd, image + done, size - done);

		if (written < 0)
			return false;
		done += (size_t)written;
	}
	return true;
}

/* Fills a nameless file and then names it, so that no kill leaves half a capture. */
static int create_whole(struct capture_file *file, const char *folder, const unsigned char *image,
			size_t size, uid_t owner, gid_t group)
{
	file->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (file->fd >= 0) {
		auto_free char *self = xasprintf("/proc/self/fd/%d", file->fd);

		if (fill(file->fd, image, size, owner, group) &&
		    !linkat(AT_FDCWD, self, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW))
			return 0;
		close(file->fd);
	}
	/* Not every file system has nameless files. */
	file->fd = open(file->path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	if (file->fd < 0)
		return -errno;
	if (fill(file->fd, image, size, owner, group))
		return 0;

	const int cause = errno;

	unlink(file->path);
	return -cause;
}

static int open_database(const char *path, sqlite3 **db)
{
	return sqlite3_open_v2(
		path, db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX, NULL);
}

static int start_log(struct capture_file *file, struct error *error)
{
	if (!open_database(file->path, &file->db) &&
	    !sqlite3_exec(file->db,
			  "PRAGMA busy_timeout = 200; PRAGMA synchronous = NORMAL;"
			  "PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 4194304;"
			  "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;"
			  /* SQLite opens a file read-only if it cannot do more. */
			  "BEGIN IMMEDIATE; UPDATE progress SET complete = 0 WHERE 0; COMMIT",
			  NULL, NULL, NULL))
		return 0;

	const int status = capture_file_error(file, file->db, error);
	struct error ignored;

	unlink(file->path);
	remove_side_files(file->path, &ignored);
	return status;
}

int capture_file_create(struct capture_file *file, const char *path,
			const struct capture_settings *settings, uid_t owner, gid_t group,
			struct error *error)
{
	auto_free char *for_folder = xstrdup(path);
	auto_free char *for_name = xstrdup(path);
	auto_free char *folder = realpath(dirname(for_folder), NULL);
	struct stat existing;
	size_t size;

	*file = (struct capture_file){.fd = -1};
	if (!folder)
		return error_errno(error, "cannot create %s", path);
	file->path = xasprintf("%s/%s", strcmp(folder, "/") ? folder : "", basename(for_name));
	if (strlen(file->path) > CAPTURE_MAX_PATH)
		return error_set(error, -ENAMETOOLONG, "cannot create %s: " LONG_PATH_ERROR, path);
	if (!lstat(file->path, &existing))
		return error_set(error, -EEXIST, "cannot create %s: it exists", path);

	int status = remove_side_files(file->path, error);

	if (status)
		return status;

	unsigned char *image = schema_image(settings, &size, error);

	if (!image)
		return -EIO;
	memcpy(image + HEADER_JOURNAL_OFFSET, with_log, sizeof(with_log));
	status = create_whole(file, folder, image, size, owner, group);
	sqlite3_free(image);
	if (status)
		return error_set(error, status, "cannot create %s: %s", path, strerror(-status));
	return start_log(file, error);
}

static int copy_pages(const struct capture_file *file, const char *path, struct error *error)
{
	sqlite3 *copy;
	int status = open_database(path, &copy);

	if (!status)
		status = sqlite3_exec(copy, "PRAGMA journal_mode = OFF", NULL, NULL, NULL);

	sqlite3_backup *backup =
		status ? NULL : sqlite3_backup_init(copy, "main", file->db, "main");
	const bool copied = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;

	status = sqlite3_backup_finish(backup) || !copied ? capture_file_error(file, copy, error)
							  : 0;
	sqlite3_close(copy);
	return status;
}

/* A reader pins the log. It keeps the old file, and a whole copy takes the name. */
static int replace_with_copy(struct capture_file *file, struct error *error)
{
	auto_free char *path = xasprintf("%s~XXXXXX", file->path);
	auto_close int fd = mkostemp(path, O_CLOEXEC);
	struct stat original;

	if (fd < 0)
		return error_errno(error, "cannot create %s", path);

	int status = copy_pages(file, path, error);

	if (!status && (pwrite(fd, without_log, sizeof(without_log), HEADER_JOURNAL_OFFSET) < 0 ||
			fstat(file->fd, &original) ||
			fchown(fd, original.st_uid, original.st_gid) || rename(path, file->path)))
		status = error_errno(error, "cannot replace %s", file->path);
	if (status) {
		unlink(path);
		return status;
	}
	return remove_side_files(file->path, error);
}

int capture_file_seal(struct capture_file *file, struct error *error)
{
	/* MEMORY, since a kill would leave a journal that a read-only reader cannot roll back. */
	int status = sqlite3_exec(file->db, "PRAGMA busy_timeout = 0; PRAGMA journal_mode = MEMORY",
				  NULL, NULL, NULL);

	if (status == SQLITE_BUSY)
		status = replace_with_copy(file, error);
	else if (status)
		status = capture_file_error(file, file->db, error);
	if (status)
		return error_prefix(error, status,
				    "the capture is readable, but needs its -wal file");
	return 0;
}

void capture_file_close(struct capture_file *file)
{
	sqlite3_close(file->db);
	cleanup_fd(&file->fd);
	free(file->path);
}

bool capture_is_being_written(const char *path)
{
	auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = writer_lock;

	return fd >= 0 && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

bool capture_is_side_file(const char *name)
{
	static const char *const patterns[] = {"*-wal", "*-shm", "*-journal", "*~??????", NULL};

	return matches_any(patterns, name);
}

static int move_capture(const char *path, const char *new_path, struct error *error)
{
	if (rename(path, new_path))
		return error_errno(error, "cannot move %s to %s", path, new_path);
	for (size_t i = 0; i < ARRAY_SIZE(side_suffixes); i++) {
		auto_free char *from = xasprintf("%s%s", path, side_suffixes[i]);
		auto_free char *to = xasprintf("%s%s", new_path, side_suffixes[i]);

		if (rename(from, to) && errno != ENOENT)
			return error_errno(error, "cannot move %s to %s", from, to);
	}
	return 0;
}

int capture_set_aside(const char *path, struct error *error)
{
	auto_free char *old = xasprintf("%s.old", path);
	struct stat existing;

	if (lstat(path, &existing))
		return errno == ENOENT ? 0 : error_errno(error, "cannot write %s", path);
	if (!S_ISREG(existing.st_mode))
		return error_set(error, -EINVAL,
				 "%s is not a regular file; give -o the name of a file", path);
	if (capture_is_being_written(path))
		return error_set(error, -EBUSY,
				 "another perfgate is recording to %s; give -o another name", path);

	const int status = remove_side_files(old, error);

	if (status)
		return status;
	return move_capture(path, old, error);
}

void capture_put_back(const char *path)
{
	auto_free char *old = xasprintf("%s.old", path);
	struct error unheard;

	if (access(path, F_OK) && errno == ENOENT)
		move_capture(old, path, &unheard);
}
