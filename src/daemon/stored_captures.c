#include "daemon/stored_captures.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#include "os/clock.h"
#include "base/map.h"

#define STAMP_LENGTH (sizeof("20260131T120000.000Z") - 1)

/* The main file goes last: side files without it would be of no use. */
static const char *const suffixes[] = {"-wal", "-shm", "-journal", ""};

static char *name_of(const char *rule, const char *stamp)
{
	auto_free char *text = xasprintf("%s/%.*s", rule, (int)STAMP_LENGTH, stamp);

	return xasprintf("%.*s-%08lx.db", (int)STAMP_LENGTH, stamp,
			 crc32_z(0, (const Bytef *)text, strlen(text)));
}

char *stored_capture_path(const char *output, const char *rule, uint64_t unix_ms)
{
	time_t seconds = (time_t)(unix_ms / 1000);
	char stamp[32];
	struct tm utc;
	size_t used = strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));

	snprintf(stamp + used, sizeof(stamp) - used, ".%03uZ", (unsigned int)(unix_ms % 1000));

	auto_free char *name = name_of(rule, stamp);

	return xasprintf("%s/%s/%s", output, rule, name);
}

static bool stat_part(const char *path, const char *suffix, struct stat *info)
{
	char part[PATH_MAX];

	return snprintf(part, sizeof(part), "%s%s", path, suffix) < PATH_MAX &&
	       !lstat(part, info) && S_ISREG(info->st_mode);
}

/* The larger of what `ls` and `du` would say. */
static uint64_t bytes_of(const struct stat *info)
{
	return MAX(info->st_size, info->st_blocks * S_BLKSIZE);
}

uint64_t stored_capture_bytes(const char *path)
{
	uint64_t bytes = 0;
	struct stat info;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (stat_part(path, suffixes[i], &info))
			bytes += bytes_of(&info);
	return bytes;
}

uint64_t stored_capture_log_version(const char *path)
{
	struct stat log;

	if (!stat_part(path, "-wal", &log))
		return 0;
	return hash_mix(hash_mix(log.st_mtim.tv_sec, log.st_mtim.tv_nsec), log.st_size);
}

int stored_capture_delete(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		auto_free char *part = xasprintf("%s%s", path, suffixes[i]);
		struct stat info;

		if (stat_part(part, "", &info) && unlink(part) && errno != ENOENT)
			return -errno;
	}
	return 0;
}

static bool is_part_of(const char *capture, const char *name)
{
	size_t length = strlen(capture);

	if (strncmp(name, capture, length) != 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		if (!strcmp(name + length, suffixes[i]))
			return true;
	return false;
}

/* Names come in order, so a side file follows the other parts of its capture. */
static void add_part(const char *folder, const char *rule, const char *name,
		     struct stored_captures *files)
{
	auto_free char *capture = name_of(rule, name);

	if (!is_part_of(capture, name))
		return;

	auto_free char *path = xasprintf("%s/%s", folder, capture);
	struct stat info;

	if (!stat_part(path, name + strlen(capture), &info))
		return;
	if (!files->list.count || strcmp(files->list.items[files->list.count - 1].path, path) != 0)
		vec_push(&files->list, (struct stored_capture){.path = take(path)});

	struct stored_capture *file = &files->list.items[files->list.count - 1];

	file->bytes += bytes_of(&info);
	file->modified_ns =
		MAX(file->modified_ns, info.st_mtim.tv_sec * NS_PER_S + info.st_mtim.tv_nsec);
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

void stored_captures_scan_rule(const char *output, const char *rule, struct stored_captures *files)
{
	auto_free char *folder = xasprintf("%s/%s", output, rule);
	auto_free struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_visible, alphasort);

	for (int i = 0; i < count; i++) {
		add_part(folder, rule, entries[i]->d_name, files);
		free(entries[i]);
	}
}

static int by_age(const void *left, const void *right)
{
	const struct stored_capture *a = left;
	const struct stored_capture *b = right;

	return order(a->modified_ns, b->modified_ns) ?: strcmp(a->path, b->path);
}

int stored_rules_scan(const char *output, struct string_list *rules)
{
	auto_free struct dirent **entries = NULL;
	const int count = scandir(output, &entries, is_visible, alphasort);

	for (int i = 0; i < count; i++) {
		if (entries[i]->d_type != DT_REG)
			vec_push(&rules->all, xstrdup(entries[i]->d_name));
		free(entries[i]);
	}
	return count < 0 ? -errno : 0;
}

void stored_captures_scan(const char *output, struct stored_captures *files)
{
	auto_with(string_list_free) struct string_list rules = {};

	stored_rules_scan(output, &rules);
	vec_for_each(rule, &rules.all)
		stored_captures_scan_rule(output, *rule, files);
	vec_sort(&files->list, by_age);
}

void stored_captures_free(struct stored_captures *files)
{
	vec_for_each(file, &files->list)
		free(file->path);
	vec_free(&files->list);
}
