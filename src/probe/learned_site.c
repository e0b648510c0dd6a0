#include "probe/learned_site.h"

#include <errno.h>
#include <fcntl.h>

#include "elf/identity.h"
#include "os/files.h"
#include "probe/code/callers.h"
#include "probe/uprobe.h"
#include "probe/variables.h"

/* Consumes OPENED. */
static struct binary *read_once(struct file_search *files, int opened, const char *path, pid_t pid)
{
	auto_close int fd = opened;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return NULL;
	vec_for_each(binary, &files->open.all)
		if (file_is_same(&(*binary)->status, &status))
			return *binary;

	struct binary *binary = binary_new(take_fd(&fd), path, pid);

	if (binary)
		vec_push(&files->open.all, binary);
	return binary;
}

static const struct code_mapping *mapping_at(const struct process_files *process, uint64_t address)
{
	vec_for_each(mapping, &process->mappings)
		if (address >= mapping->start && address < mapping->end)
			return mapping;
	return NULL;
}

static uint64_t offset_in(const struct code_mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->offset;
}

static uint64_t address_of_offset(const struct binary *binary, uint64_t offset)
{
	vec_for_each(segment, &binary->segments)
		if (segment->p_flags & PF_X && offset - segment->p_offset < segment->p_filesz)
			return offset - segment->p_offset + segment->p_vaddr;
	return 0;
}

/* Leaves *BINARY NULL if the caller is in no file, as JIT code is. */
static int locate_caller(const struct place *entry, const struct pg_new_caller *caller,
			 struct file_search *files, struct binary **binary, uint64_t *address)
{
	auto_with(process_files_free) struct process_files process = {};
	auto_free char *path = file_link("/proc/self/fd/%d", entry->file_fd);

	*binary = read_once(files, fcntl(entry->file_fd, F_DUPFD_CLOEXEC, 0), path ?: "", 0);
	*address = entry->address + (caller->return_address - caller->entry);
	if (*binary && binary_offset(*binary, *address, PF_X))
		return 0;
	*binary = NULL;
	process_files_read((pid_t)caller->pid, &process);

	const struct code_mapping *callee = mapping_at(&process, caller->entry);
	const struct code_mapping *mapping = mapping_at(&process, caller->return_address);

	/* It has ended, or runs another program by now. */
	if (!callee || offset_in(callee, caller->entry) != entry->offset)
		return -ESRCH;
	if (!mapping)
		return 0;

	const int fd = code_mapping_open(&process, mapping);

	*binary = read_once(files, fd, mapping->path, process.pid);
	if (*binary)
		*address = address_of_offset(*binary, offset_in(mapping, caller->return_address));
	return fd == -ENOENT || fd == -ESRCH ? -ESRCH : 0;
}

int plan_learned_site(const struct rule *rule, const struct plan *current,
		      const struct place *entry, const struct pg_new_caller *caller,
		      struct file_search *files, struct plan **plan, struct error *error)
{
	auto_with(planner_free) struct planner planner = planner_new(rule, NULL, error);
	struct binary *binary;
	struct code_site site;
	uint64_t address;

	variables_inherit(planner.plan, current, NULL);
	planner.trigger = &rule->triggers.items[entry->return_trigger];
	if (locate_caller(entry, caller, files, &binary, &address))
		return error_set(error, -ESRCH, "process %u has gone", caller->pid);
	/* The address is the target's word, so it counts only where a call is seen to precede it.
	 */
	if (!binary || !find_return_site(binary, address,
					 trigger_reads(rule, planner.trigger, "retval"), &site))
		return error_set(error, -EINVAL, "no probe can go in one of its callers");
	/* It is known to be in use, so it stays when the joins that were only guessed at go. */
	site.is_join = false;

	const int err = plan_return_at(&planner, binary, &site, true, true);

	if (!err)
		*plan = take(planner.plan);
	return err;
}
