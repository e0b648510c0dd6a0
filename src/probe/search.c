#include "probe/search.h"

#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/nearest.h"
#include "elf/identity.h"
#include "os/files.h"
#include "os/root.h"
#include "target/loader.h"

/* Files that did not fit stay open for the next probe only while descriptors are few. */
#define MAX_IDLE_FILES 6

struct file_verdict {
	struct stat status;
	bool fits;
};

/* One call of search_find(). */
struct search_pass {
	struct file_search *search;
	const struct file_query *query;
	struct binaries *found;
	VEC(struct file_verdict) verdicts;
	struct map mapped; /* a mapping's device and inode, to whether it fits */
	bool saw_binary;
	bool saw_foreign_file;
};

static void search_pass_free(struct search_pass *pass)
{
	vec_free(&pass->verdicts);
	map_free(&pass->mapped);
}

void search_free(struct file_search *search)
{
	vec_for_each(process, &search->processes)
		process_files_free(process);
	vec_for_each(binary, &search->open.all)
		binary_free(*binary);
	vec_free(&search->processes);
	binaries_free(&search->open);
}

static void note_failure(struct file_search *search, int err)
{
	if (err != -ENOENT && err != -ESRCH && err != -ENOTDIR && !search->failure)
		search->failure = err;
}

static void add_process(struct file_search *search, struct process_files *process, int err)
{
	note_failure(search, err);
	if (process->mappings.count)
		vec_push(&search->processes, *process);
}

static void read_processes(struct file_search *search)
{
	const struct probe_target *target = search->target;

	if (search->has_processes)
		return;
	search->has_processes = true;
	if (target->command) {
		struct process_files process = {};

		add_process(search, &process, process_files_predict(target->command, &process));
		/* Until it runs the command, its process is a copy of perfgate. */
		return;
	}
	for (size_t i = 0; i < target->pid_count; i++) {
		struct process_files process = {};

		add_process(search, &process, process_files_read(target->pids[i], &process));
	}
}

static bool look_into(struct search_pass *pass, int *fd, const struct stat *status,
		      const char *path, pid_t pid)
{
	struct binaries *open = &pass->search->open;
	struct binary *binary = NULL;

	vec_for_each(other, &open->all)
		if (file_is_same(&(*other)->status, status))
			binary = *other;

	bool is_new = !binary;

	if (is_new)
		binary = binary_new(take_fd(fd), path, pid);
	pass->saw_foreign_file |= !binary;
	if (!binary)
		return false;
	pass->saw_binary = true;

	bool fits = pass->query->fits(binary, pass->query->context);

	if (fits)
		vec_push(&pass->found->all, binary);
	if (is_new && (fits || open->all.count < MAX_IDLE_FILES))
		vec_push(&open->all, binary);
	else if (is_new)
		binary_free(binary);
	return fits;
}

/* Consumes OPENED, a descriptor or a negative errno. Returns whether the file fits. */
static bool consider(struct search_pass *pass, int opened, const char *path, pid_t pid)
{
	auto_close int fd = opened;
	struct file_verdict verdict;

	if (fd == -ENOEXEC || fd == -EISDIR)
		pass->saw_foreign_file = true;
	else if (fd < 0)
		note_failure(pass->search, fd);
	if (fd < 0 || fstat(fd, &verdict.status))
		return false;
	vec_for_each(earlier, &pass->verdicts)
		if (file_is_same(&earlier->status, &verdict.status))
			return earlier->fits;

	const struct file_query *query = pass->query;
	int known = query->recall ? query->recall(&verdict.status, query->context) : 0;

	pass->saw_binary |= known != 0;
	verdict.fits = known ? known > 0 : look_into(pass, &fd, &verdict.status, path, pid);
	vec_push(&pass->verdicts, verdict);
	return verdict.fits;
}

static bool consider_mapping(struct search_pass *pass, const struct process_files *process,
			     const struct code_mapping *mapping)
{
	static bool answers[] = {false, true};
	uint64_t key = hash_mix(hash_mix(0, mapping->device), mapping->inode);
	const bool *known = process->pid ? map_get(&pass->mapped, key) : NULL;

	if (known)
		return *known;

	int fd = code_mapping_open(process, mapping);
	bool fits = consider(pass, fd, mapping->path, process->pid);

	/* A file that was replaced stands for its successor too, which a restart will run. */
	if (fits && mapping->is_deleted)
		consider(pass, file_open_in(process->pid, mapping->path), mapping->path,
			 process->pid);
	if (fd >= 0)
		map_put(&pass->mapped, key, &answers[fits]);
	return fits;
}

static void find_anywhere(struct search_pass *pass)
{
	vec_for_each(process, &pass->search->processes)
		vec_for_each(mapping, &process->mappings)
			if (consider_mapping(pass, process, mapping))
				break;
}

/* Also takes the files that the process still runs, which were once at PATH. */
static void find_in_root(struct search_pass *pass, const struct process_files *process,
			 const char *path)
{
	int fd = file_open_in(process->pid, path);
	auto_free char *real = fd < 0 ? NULL : file_link("/proc/self/fd/%d", fd);

	consider(pass, fd, path, process->pid);
	vec_for_each(mapping, &process->mappings)
		if (!strcmp(mapping->path, real ?: path))
			consider_mapping(pass, process, mapping);
}

/* A path in perfgate's own namespace may reach a container's file from outside. */
static void find_from_outside(struct search_pass *pass, const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return;
	vec_for_each(process, &pass->search->processes)
		vec_for_each(mapping, &process->mappings)
			if (code_mapping_is_of(process, mapping, &status))
				consider_mapping(pass, process, mapping);
}

static void find_by_path(struct search_pass *pass, const char *typed)
{
	if (!pass->search->processes.count || !strncmp(typed, "/proc/", 6)) {
		consider(pass, untrusted_open(typed), typed, 0);
		return;
	}

	/* A relative path is the user's own, if it exists, and else the target's. */
	auto_free char *own = *typed == '/' ? xstrdup(typed) : realpath(typed, NULL);

	vec_for_each(process, &pass->search->processes) {
		auto_free char *directory = own ? NULL : file_link("/proc/%d/cwd", process->pid);
		auto_free char *path =
			own ? xstrdup(own)
			    : xasprintf("%s/%s", directory ?: ".",
					typed + (strncmp(typed, "./", 2) != 0 ? 0 : 2));

		find_in_root(pass, process, path);
	}
	if (!pass->saw_binary)
		find_from_outside(pass, typed);
}

static void find_by_name(struct search_pass *pass, const char *name)
{
	const struct file_search *search = pass->search;

	vec_for_each(process, &search->processes)
		vec_for_each(mapping, &process->mappings)
			if (is_short_name_of(name, mapping->path))
				consider_mapping(pass, process, mapping);
	if (pass->saw_binary)
		return;

	/* The target may load it, or run it, later. */
	pid_t pid = search->processes.count ? search->processes.items[0].pid : 0;
	auto_free char *installed = find_installed(pid, name);

	if (installed || !access(name, F_OK))
		find_by_path(pass, installed ?: name);
}

static void find_rewritten(struct search_pass *pass)
{
	const struct probe_target *target = pass->search->target;

	for (size_t i = 0; i < target->rewritten_count; i++) {
		auto_free char *link = xasprintf("/proc/self/fd/%d", target->rewritten_fds[i]);
		auto_free char *path = file_link("%s", link);

		if (path && (!pass->query->binary || is_short_name_of(pass->query->binary, path)))
			consider(pass, untrusted_open(link), path, 0);
	}
}

static int explain_absence(const struct search_pass *pass, struct error *error)
{
	const struct file_search *search = pass->search;
	const char *name = pass->query->binary;

	if (search->failure == -EACCES || search->failure == -EPERM)
		return error_set(error, -EPERM, "no permission to read %s; run with sudo",
				 name ?: "the target's files");
	if (search->failure)
		return error_set(error, search->failure, "cannot read %s: %s",
				 name ?: "the target's files", strerror(-search->failure));
	if (pass->saw_foreign_file)
		return error_set(error, -EINVAL, "%s is not a 64-bit ELF program or library for this machine",
				 name ?: search->target->command ?: "the target");
	if (!name)
		return error_set(error, -ENOENT,
				 "the target has no process to search; "
				 "put the binary's path in the probe");

	const char *file = basename(name);
	struct nearest nearest = {.wanted = file};

	vec_for_each(process, &search->processes) {
		vec_for_each(mapping, &process->mappings) {
			const char *base = basename(mapping->path);
			auto_free char *stem = xstrndup(base, strcspn(base, "."));

			nearest_offer_as(&nearest, strchr(file, '.') ? base : stem, mapping->path);
		}
	}
	return error_set(error, -ENOENT, "the target has no file %s%s", name,
			 nearest_hint(&nearest));
}

int search_find(struct file_search *search, const struct file_query *query, struct binaries *found,
		struct error *error)
{
	auto_with(search_pass_free) struct search_pass pass = {
		.search = search, .query = query, .found = found};

	read_processes(search);
	if (!query->binary)
		find_anywhere(&pass);
	else if (strchr(query->binary, '/'))
		find_by_path(&pass, query->binary);
	else
		find_by_name(&pass, query->binary);
	find_rewritten(&pass);
	/* A plan that silently lacks files would be worse than none. */
	if (search->failure == -EMFILE)
		return error_set(error, -EMFILE, "too many open files; raise 'ulimit -n'");
	return pass.saw_binary ? 0 : explain_absence(&pass, error);
}
