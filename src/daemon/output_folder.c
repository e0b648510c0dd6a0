#include "daemon/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "os/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/stored_captures.h"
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
	char *rule;
	uint64_t bytes;
	uint64_t log_version;
	bool is_at_rest; /* the last look found no change */
	bool wants_rotation;
	bool elsewhere; /* in an earlier output folder */
};

struct output_hold {
	char *rule;
	struct string_list finished; /* the rule's captures that have, since the hold began */
};

struct output_folder {
	pthread_mutex_t lock;
	struct locked_folder folder;
	uint64_t limit;
	uint64_t last_stamp_ms;
	VEC(struct open_capture) open;
	VEC(struct output_hold *) holds;

	uint64_t open_bytes;
	uint64_t finished_bytes;
	uint64_t next_scan;   /* 0: finished_bytes is out of date */
	uint64_t burst_bytes; /* the most that the open captures lately grew between two looks */
	uint64_t captures_deleted;
	bool warned_of_deleting;
	bool warned_of_excess;
	bool warned_of_holds;
};

struct output_folder *output_new(void)
{
	struct output_folder *output = xmalloc(sizeof(*output));

	*output = (struct output_folder){.lock = PTHREAD_MUTEX_INITIALIZER};
	return output;
}

static void open_capture_free(struct open_capture *capture)
{
	free(capture->path);
	free(capture->rule);
}

void output_free(struct output_folder *output)
{
	vec_for_each(capture, &output->open)
		open_capture_free(capture);
	vec_free(&output->open);
	vec_free(&output->holds);
	locked_folder_free(&output->folder);
	free(output);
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

int output_claim(const struct output_folder *output, const char *name, struct locked_folder *folder,
		 struct error *error)
{
	int result = make_folders(name, error);

	if (result)
		return result;

	auto_close int fd = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_free char *path = fd < 0 ? NULL : realpath(name, NULL);

	if (!path || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS))
		return error_errno(error, "cannot write to the output folder %s", name);
	/* A duplicate shares the lock that is held already. */
	if (output->folder.path && is_same_file(fd, output->folder.fd))
		dup3(output->folder.fd, fd, O_CLOEXEC);
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return error_set(error, -EBUSY,
				 "another perfgate daemon is writing to %s; "
				 "stop it, or choose another output",
				 name);
	*folder = (struct locked_folder){take(path), take_fd(&fd)};
	return 0;
}

void locked_folder_free(struct locked_folder *folder)
{
	if (folder->path)
		close(folder->fd);
	free(take(folder->path));
}

void output_configure(struct output_folder *output, struct locked_folder *folder, uint64_t limit)
{
	pthread_mutex_lock(&output->lock);
	if (output->folder.path && strcmp(output->folder.path, folder->path) != 0)
		vec_for_each(capture, &output->open)
			capture->elsewhere = capture->wants_rotation = true;
	locked_folder_free(&output->folder);
	output->folder = (struct locked_folder){take(folder->path), folder->fd};
	output->limit = limit;
	output->next_scan = 0;
	output->warned_of_deleting = output->warned_of_excess = output->warned_of_holds = false;
	pthread_mutex_unlock(&output->lock);
}

int output_reserve(struct output_folder *output, const char *rule, char **path, struct error *error)
{
	pthread_mutex_lock(&output->lock);

	auto_free char *folder = xasprintf("%s/%s", output->folder.path, rule);
	int result = make_folders(folder, error);

	if (!result) {
		output->last_stamp_ms =
			MAX(output->last_stamp_ms + 1, clock_ns(CLOCK_REALTIME) / NS_PER_MS);
		*path = stored_capture_path(output->folder.path, rule, output->last_stamp_ms);
		vec_push(&output->open,
			 (struct open_capture){.path = xstrdup(*path), .rule = xstrdup(rule)});
	}
	pthread_mutex_unlock(&output->lock);
	return result;
}

static struct open_capture *find_open(const struct output_folder *output, const char *path)
{
	vec_for_each(capture, &output->open)
		if (!strcmp(capture->path, path))
			return capture;
	return NULL;
}

void output_release(struct output_folder *output, const char *path)
{
	pthread_mutex_lock(&output->lock);

	struct open_capture *capture = find_open(output, path);

	if (capture) {
		if (!capture->elsewhere)
			output->finished_bytes += stored_capture_bytes(path);
		vec_for_each(hold, &output->holds)
			if (!strcmp((*hold)->rule, capture->rule))
				vec_push(&(*hold)->finished.all, xstrdup(path));
		open_capture_free(capture);
		*capture = output->open.items[--output->open.count];
	}
	pthread_mutex_unlock(&output->lock);
}

bool output_wants_rotation(struct output_folder *output, const char *path)
{
	pthread_mutex_lock(&output->lock);

	const struct open_capture *capture = find_open(output, path);
	bool wanted = capture && capture->wants_rotation;

	pthread_mutex_unlock(&output->lock);
	return wanted;
}

struct output_hold *output_hold(struct output_folder *output, const char *rule)
{
	struct output_hold *hold = xmalloc(sizeof(*hold));

	*hold = (struct output_hold){.rule = xstrdup(rule)};
	pthread_mutex_lock(&output->lock);
	vec_push(&output->holds, hold);
	pthread_mutex_unlock(&output->lock);
	return hold;
}

void output_let_go(struct output_folder *output, struct output_hold *hold)
{
	struct output_hold **place;

	pthread_mutex_lock(&output->lock);
	for (place = output->holds.items; *place != hold;)
		place++;
	*place = output->holds.items[--output->holds.count];
	pthread_mutex_unlock(&output->lock);
	string_list_free(&hold->finished);
	free(hold->rule);
	free(hold);
}

static bool is_held(const struct output_folder *output, const char *path)
{
	vec_for_each(hold, &output->holds)
		if (string_list_has(&(*hold)->finished, path))
			return true;
	return false;
}

/* Every write starts in the log, so one file tells that a capture is still at rest. */
static uint64_t measure(struct open_capture *capture)
{
	const uint64_t version = stored_capture_log_version(capture->path);
	const bool has_same_log = version && version == capture->log_version;

	if (has_same_log && capture->is_at_rest)
		return capture->bytes;

	const uint64_t bytes = stored_capture_bytes(capture->path);

	capture->log_version = version;
	capture->is_at_rest = has_same_log && bytes == capture->bytes;
	return bytes;
}

static void measure_open(struct output_folder *output)
{
	uint64_t share = output->limit / OPEN_SHARE / MAX(output->open.count, 1);
	uint64_t growth = 0;

	output->open_bytes = 0;
	vec_for_each(capture, &output->open) {
		if (capture->elsewhere)
			continue;

		uint64_t bytes = measure(capture);

		if (bytes > capture->bytes) {
			growth += bytes - capture->bytes;
			capture->wants_rotation |= bytes > MAX(share, SMALLEST_FULL_CAPTURE);
		}
		capture->bytes = bytes;
		output->open_bytes += bytes;
	}
	output->burst_bytes = MAX(growth, output->burst_bytes - output->burst_bytes / 64);
}

/*
 * Room is made before it is needed: for the next writes, and because finishing a capture briefly
 * holds its log twice.
 */
static uint64_t room_for_finished(const struct output_folder *output)
{
	uint64_t reserve = MAX(output->open_bytes + 2 * output->burst_bytes, output->limit / 16);
	uint64_t taken = output->open_bytes + MIN(reserve, output->limit / 2);

	return output->limit > taken ? output->limit - taken : 0;
}

static void delete_oldest(struct output_folder *output, uint64_t room)
{
	struct stored_captures files = {};
	uint64_t held_bytes = 0;

	stored_captures_scan(output->folder.path, &files);
	output->finished_bytes = 0;
	vec_for_each(file, &files.list)
		if (!find_open(output, file->path))
			output->finished_bytes += file->bytes;
	vec_for_each(file, &files.list) {
		if (output->finished_bytes <= room)
			break;
		if (find_open(output, file->path))
			continue;
		if (is_held(output, file->path)) {
			held_bytes += file->bytes;
			continue;
		}

		int result = stored_capture_delete(file->path);

		if (!result) {
			output->finished_bytes -= file->bytes;
			output->captures_deleted++;
		} else if (!output->warned_of_deleting) {
			log_line(NULL, "cannot delete %s to stay within disk-limit: %s", file->path,
				 strerror(-result));
			output->warned_of_deleting = true;
		}
	}
	stored_captures_free(&files);
	if (held_bytes && held_bytes + output->open_bytes > output->limit &&
	    !output->warned_of_holds) {
		log_line(NULL, "the captures that a profile in progress needs exceed disk-limit; "
			       "raise it, or scrape fewer seconds at a time");
		output->warned_of_holds = true;
	}
}

uint64_t output_enforce(struct output_folder *output, uint64_t now)
{
	pthread_mutex_lock(&output->lock);
	measure_open(output);

	uint64_t room = room_for_finished(output);

	if (output->finished_bytes > room || now >= output->next_scan) {
		delete_oldest(output, room);
		output->next_scan = now + RESCAN_PERIOD_NS;
	}
	if (output->open_bytes > output->limit && !output->warned_of_excess) {
		log_line(NULL, "the captures being written exceed disk-limit by themselves; "
			       "raise it, or keep fewer windows");
		output->warned_of_excess = true;
	}

	bool grows_fast = output->burst_bytes > output->limit / 32;

	pthread_mutex_unlock(&output->lock);
	return now + (grows_fast ? FAST_GROWTH_PERIOD_NS : USUAL_PERIOD_NS);
}

struct output_usage output_usage(struct output_folder *output)
{
	pthread_mutex_lock(&output->lock);

	struct output_usage usage = {output->finished_bytes, output->limit,
				     output->captures_deleted};

	vec_for_each(capture, &output->open)
		usage.bytes += capture->elsewhere ? 0 : capture->bytes;
	pthread_mutex_unlock(&output->lock);
	return usage;
}
