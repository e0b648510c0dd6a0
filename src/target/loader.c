#include "target/loader.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "arch/machine.h"
#include "base/text.h"
#include "elf/binary.h"
#include "elf/identity.h"
#include "os/files.h"
#include "os/root.h"

#define MAX_LIBRARIES 1024
#define MAX_CACHE_SIZE (16 << 20)
#define MAX_INTERPRETERS 5
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* The layout of /etc/ld.so.cache. Strings are offsets from the header. */
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

struct ld_cache_header {
	char magic[sizeof(CACHE_MAGIC) - 1];
	uint32_t count;
	uint32_t unused[6];
};

struct ld_cache_entry {
	uint32_t flags;
	uint32_t name;
	uint32_t path;
	uint32_t unused;
	uint64_t hardware;
};

static char *find_in_cache(pid_t pid, const char *name, bool is_short)
{
	auto_close int fd = file_open_in(pid, "/etc/ld.so.cache");
	size_t size = 0;
	auto_free char *file = fd < 0 ? NULL : file_read(fd, MAX_CACHE_SIZE, &size);
	const char *cache = file ? memmem(file, size, CACHE_MAGIC, strlen(CACHE_MAGIC)) : NULL;
	struct ld_cache_header header;
	struct ld_cache_entry entry;

	size -= cache ? (size_t)(cache - file) : size;
	if (size < sizeof(header))
		return NULL;
	memcpy(&header, cache, sizeof(header));
	for (size_t i = 0; i < header.count && sizeof(header) + (i + 1) * sizeof(entry) <= size;
	     i++) {
		memcpy(&entry, cache + sizeof(header) + i * sizeof(entry), sizeof(entry));
		if (entry.flags != ARCH_LD_CACHE_FLAGS || entry.hardware || entry.name >= size ||
		    entry.path >= size)
			continue;
		if (is_short ? is_short_name_of(name, cache + entry.name)
			     : !strcmp(name, cache + entry.name))
			return xstrdup(cache + entry.path);
	}
	return NULL;
}

static bool is_loadable(pid_t pid, const char *path)
{
	auto_with(cleanup_binary) struct binary *binary =
		binary_new(file_open_in(pid, path), path, pid);

	return binary;
}

/* DIRECTORIES, which may be NULL, are separated by colons, and may start with $ORIGIN. */
static char *find_in_list(pid_t pid, const char *directories, const char *origin, const char *name)
{
	auto_free char *list = xstrdup(directories ?: "");
	char *rest = list;

	for (const char *directory; (directory = strtok_r(rest, ":", &rest));) {
		size_t skip = 0;

		if (starts_with(directory, "$ORIGIN"))
			skip = strlen("$ORIGIN");
		else if (starts_with(directory, "${ORIGIN}"))
			skip = strlen("${ORIGIN}");

		auto_free char *path =
			xasprintf("%s%s/%s", skip ? origin : "", directory + skip, name);

		if (is_loadable(pid, path))
			return take(path);
	}
	return NULL;
}

static char *find_in_system(pid_t pid, const char *name, bool is_short)
{
	return find_in_cache(pid, name, is_short) ?: find_in_list(pid, ARCH_LIBRARY_PATH, "", name);
}

char *find_installed(pid_t pid, const char *name)
{
	char *path = find_in_list(pid, getenv("PATH"), "", name);

	if (!path)
		path = find_in_list(pid, DEFAULT_PATH, "", name);
	return path ?: find_in_system(pid, name, true);
}

char *find_as_libbpf_does(const char *name)
{
	return (strstr(name, ".so") ? find_in_list(0, getenv("LD_LIBRARY_PATH"), "", name) : NULL)
		       ?: find_installed(0, name);
}

static char *find_in_run_path(const struct binary *user, const char *path, int64_t tag,
			      const char *name)
{
	auto_free char *copy = xstrdup(path);

	return find_in_list(0, binary_dynamic_string(user, tag, 0), dirname(copy), name);
}

/* USER, at USER_PATH, needs the library NAME. */
static char *find_needed(const struct binary *program, const char *program_path,
			 const struct binary *user, const char *user_path, const char *name)
{
	char *path = strchr(name, '/') ? xstrdup(name) : NULL;

	if (!path && !binary_dynamic_string(user, DT_RUNPATH, 0))
		path = find_in_run_path(user, user_path, DT_RPATH, name)
			       ?: find_in_run_path(program, program_path, DT_RPATH, name);
	if (!path)
		path = find_in_list(0, getenv("LD_LIBRARY_PATH"), "", name);
	if (!path)
		path = find_in_run_path(user, user_path, DT_RUNPATH, name);
	return path ?: find_in_system(0, name, false);
}

/* A link in /proc may lead to a file that has no path here: deleted, or in a container. */
static char *canonical_path(const char *path)
{
	auto_free char *real = realpath(path, NULL);
	struct stat given;
	struct stat found;

	if (stat(path, &given))
		return NULL;
	return real && !stat(real, &found) && file_is_same(&given, &found) ? take(real)
									   : xstrdup(path);
}

/* Consumes PATH, which may be NULL. */
static void add_file(struct process_files *process, char *path)
{
	auto_free char *owned = path;
	auto_free char *real = owned ? canonical_path(owned) : NULL;

	vec_for_each(mapping, &process->mappings)
		if (real && !strcmp(mapping->path, real))
			return;
	if (real && process->mappings.count < MAX_LIBRARIES)
		vec_push(&process->mappings, (struct code_mapping){.path = take(real)});
}

/* The program that the script at PATH names, seen through env; NULL if it is no script. */
static char *interpreter_of(const char *path)
{
	auto_close int fd = untrusted_open(path);
	auto_free char *line = fd < 0 ? NULL : file_read(fd, 256, NULL);

	if (!line || strncmp(line, "#!", 2) != 0)
		return NULL;
	line[strcspn(line, "\n")] = '\0';

	char *rest = line + 2;
	const char *word = strtok_r(rest, " \t", &rest);

	if (!word || !is_short_name_of("env", word))
		return word ? xstrdup(word) : NULL;
	do
		word = strtok_r(rest, " \t", &rest);
	while (word && (*word == '-' || strchr(word, '=')));
	if (!word)
		return NULL;
	return strchr(word, '/') ? xstrdup(word) : find_installed(0, word);
}

int process_files_predict(const char *command, struct process_files *process)
{
	char *path = strchr(command, '/') ? xstrdup(command) : find_installed(0, command);

	for (int depth = 0; path && depth < MAX_INTERPRETERS; depth++) {
		char *interpreter = interpreter_of(path);

		if (!interpreter)
			break;
		free(path);
		path = interpreter;
	}
	add_file(process, path);
	if (!process->mappings.count)
		return -ENOENT;

	const char *program_path = process->mappings.items[0].path;
	auto_with(cleanup_binary) struct binary *program =
		binary_new(untrusted_open(program_path), program_path, 0);
	auto_free char *preloads = xstrdup(getenv("LD_PRELOAD") ?: "");
	char *rest = preloads;
	const char *name;

	if (!program || !binary_dynamic_string(program, DT_NEEDED, 0))
		return 0;
	while ((name = strtok_r(rest, ": ", &rest)))
		add_file(process, find_needed(program, program_path, program, program_path, name));
	/* Breadth first, as ld.so binds. The list grows while it is walked. */
	for (size_t i = 0; i < process->mappings.count; i++) {
		const char *user_path = process->mappings.items[i].path;
		auto_with(cleanup_binary) struct binary *user =
			binary_new(untrusted_open(user_path), user_path, 0);

		/* Java's launcher loads the VM itself, from beside this. */
		if (!strcmp(strrchr(user_path, '/') ?: "", "/libjli.so")) {
			auto_free char *folder = xstrdup(user_path);

			add_file(process, xasprintf("%s/server/libjvm.so", dirname(folder)));
		}
		for (size_t n = 0; user && n < MAX_LIBRARIES &&
				   (name = binary_dynamic_string(user, DT_NEEDED, n));
		     n++)
			add_file(process,
				 find_needed(program, program_path, user, user_path, name));
	}
	return 0;
}
