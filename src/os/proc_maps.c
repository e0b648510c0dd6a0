#include "os/proc_maps.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/memory.h"
#include "os/files.h"

static int open_maps_of_thread(struct proc_maps *maps, uint32_t tid)
{
	auto_free char *path = xasprintf("/proc/%u/maps", tid);
	auto_fclose FILE *file = fopen(path, "re");

	if (!file)
		return -errno;
	if (ungetc(getc(file), file) == EOF)
		return -ENODATA;
	*maps = (struct proc_maps){.file = take(file), .tid = tid};
	return 0;
}

int proc_maps_open(struct proc_maps *maps, uint32_t pid)
{
	const int err = open_maps_of_thread(maps, pid);
	bool found = false;

	if (!err)
		return 0;

	/* Once the first thread has ended, only the others show the address space. */
	auto_free char *path = xasprintf("/proc/%u/task", pid);
	DIR *threads = opendir(path);

	if (!threads)
		return -errno;
	for (const struct dirent *entry; !found && (entry = readdir(threads));)
		found = !open_maps_of_thread(maps, strtoul(entry->d_name, NULL, 10));
	closedir(threads);
	return found ? 0 : err;
}

uint32_t proc_live_thread(uint32_t pid)
{
	auto_free char *link = xasprintf("/proc/%u/exe", pid);
	struct proc_maps maps = {0};
	char first;

	if (readlink(link, &first, 1) > 0 || proc_maps_open(&maps, pid))
		return pid;
	proc_maps_close(&maps);
	return maps.tid;
}

int proc_entry_open(uint32_t tid, const char *name)
{
	auto_free char *path = xasprintf("/proc/%u/%s", tid, name);

	return open(path, O_RDONLY | O_CLOEXEC);
}

int mapped_file_open(uint32_t tid, uint64_t start, uint64_t end)
{
	auto_free char *link =
		xasprintf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, start, end);

	return untrusted_open(link);
}

/* Reads a number and steps over the separator that follows it. */
static uint64_t next_number(char **at, int base)
{
	const uint64_t number = strtoull(*at, at, base);

	*at += **at != '\0';
	return number;
}

bool proc_maps_next(struct proc_maps *maps, struct proc_mapping *mapping)
{
	if (getline(&maps->line, &maps->line_size, maps->file) <= 0)
		return false;

	char *at = maps->line;

	at[strcspn(at, "\n")] = '\0';
	mapping->start = next_number(&at, 16);
	mapping->length = next_number(&at, 16) - mapping->start;
	if (strlen(at) < sizeof("rwxp"))
		return false;
	mapping->executable = at[2] == 'x';
	at += sizeof("rwxp");
	mapping->file_offset = next_number(&at, 16);

	const unsigned int major = next_number(&at, 16);
	const unsigned int minor = next_number(&at, 16);

	mapping->device = makedev(major, minor);
	mapping->inode = next_number(&at, 10);
	mapping->name = at + strspn(at, " ");
	return true;
}

void proc_maps_close(struct proc_maps *maps)
{
	fclose(maps->file);
	free(maps->line);
}

size_t mapped_path_length(const char *name)
{
	static const char suffix[] = " (deleted)";
	const size_t length = strlen(name);
	const size_t rest = length - strlen(suffix);

	return length > strlen(suffix) && !strcmp(name + rest, suffix) ? rest : length;
}
