#include "target/process_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "elf/identity.h"
#include "os/files.h"
#include "os/proc_maps.h"
#include "os/root.h"

static bool cut_deleted_mark(char *path)
{
	char *end = path + mapped_path_length(path);
	const bool is_deleted = *end;

	*end = '\0';
	return is_deleted;
}

static struct code_mapping mapping_of(const struct proc_mapping *entry)
{
	struct code_mapping mapping = {
		.start = entry->start,
		.end = entry->start + entry->length,
		.offset = entry->file_offset,
		.device = entry->device,
		.inode = entry->inode,
		.path = xstrdup(entry->name),
	};

	mapping.is_deleted = cut_deleted_mark(mapping.path);
	return mapping;
}

static int binding_rank(const struct code_mapping *mapping, const char *executable)
{
	if (!strcmp(mapping->path, executable))
		return 0;
	if (is_short_name_of("libc", mapping->path))
		return 2;
	return strstr(mapping->path, "/ld-") ? 3 : 1;
}

static int compare_bindings(const void *a, const void *b, void *executable)
{
	const struct code_mapping *left = a;
	const struct code_mapping *right = b;

	/* Libraries are mapped downwards as they load. */
	return binding_rank(left, executable) - binding_rank(right, executable)
		       ?: (left->start < right->start) - (left->start > right->start);
}

int process_files_read(pid_t pid, struct process_files *process)
{
	struct proc_maps maps;
	const int err = proc_maps_open(&maps, pid);

	process->pid = pid;
	if (err)
		return err == -ENODATA ? 0 : err;
	process->pid = (pid_t)maps.tid;
	for (struct proc_mapping entry; proc_maps_next(&maps, &entry);)
		if (entry.executable && entry.name[0] == '/')
			vec_push(&process->mappings, mapping_of(&entry));
	proc_maps_close(&maps);

	auto_free char *executable = file_link("/proc/%d/exe", process->pid) ?: xstrdup("");

	cut_deleted_mark(executable);
	if (process->mappings.count)
		qsort_r(process->mappings.items, process->mappings.count,
			sizeof(struct code_mapping), compare_bindings, executable);
	return 0;
}

void process_files_free(struct process_files *process)
{
	vec_for_each(mapping, &process->mappings)
		free(mapping->path);
	vec_free(&process->mappings);
}

int code_mapping_open(const struct process_files *process, const struct code_mapping *mapping)
{
	if (!process->pid)
		return untrusted_open(mapping->path);

	const int fd = mapped_file_open(process->pid, mapping->start, mapping->end);

	/* Those links need CAP_SYS_ADMIN, which listing one's own process should not. */
	return fd == -EPERM && !mapping->is_deleted ? file_open_in(process->pid, mapping->path)
						    : fd;
}

bool code_mapping_is_of(const struct process_files *process, const struct code_mapping *mapping,
			const struct stat *file)
{
	auto_close int fd =
		mapping->inode == file->st_ino ? code_mapping_open(process, mapping) : -1;
	struct stat mapped;

	return fd >= 0 && !fstat(fd, &mapped) && file_is_same(&mapped, file);
}

static bool is_stem_of(const char *name, const char *file)
{
	size_t length = strlen(name);
	const char *rest = file + length;

	if (strncmp(file, name, length) != 0)
		return false;
	/* libc.so.6 and libc-2.31.so are both libc, and the first is also libc.so. */
	if (*rest == '-' && rest[1] >= '0' && rest[1] <= '9')
		return strstr(rest, ".so");
	return !*rest || !strncmp(rest, ".so", 3) || (*rest == '.' && strstr(name, ".so"));
}

bool is_short_name_of(const char *name, const char *path)
{
	const char *file = basename(path);

	return is_stem_of(name, file) ||
	       (!strncmp(file, "lib", 3) && strstr(file, ".so") && is_stem_of(name, file + 3));
}
