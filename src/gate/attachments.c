#include "gate/attachments.h"

#include <errno.h>

#include "base/clock.h"

/* With more than so many probes still detaching, new processes come faster than they can go. */
#define MAX_BACKLOG 512

struct probed_file {
	struct site_set set;
	bool needs_runtime; /* the file itself needs one that a return probe would kill */
	/*
	 * One for all its processes: the kernel replaces the return address in any process that
	 * hits a place with a return probe, whichever process that probe was meant for.
	 */
	enum variant variant;
	struct links links;   /* unless it is attached per process */
	struct map processes; /* their struct links, by pid */
};

static void count(struct attachments *attachments, enum counter counter, uint64_t amount)
{
	__atomic_fetch_add(&attachments->counters.value[counter], amount, __ATOMIC_RELAXED);
}

static void release_process(struct probed_file *file, pid_t pid)
{
	auto_free struct links *links = map_remove(&file->processes, pid);

	if (links)
		links_discard(links);
}

/* It asks twice, because a process that is changing its mappings, or has ended, looks unsafe. */
static bool is_endangered(const struct probed_file *file, pid_t pid)
{
	for (int look = 0; look < 2; look++)
		if (return_probe_is_safe_in(pid))
			return false;
	return place_is_mapped_in(&file->set.file, pid);
}

static enum variant variant_for(const struct attachments *attachments,
				const struct probed_file *file, const struct pid_list *users)
{
	bool safe = !file->needs_runtime;

	if (attachments->command_path)
		safe = safe && return_probe_is_safe_for(attachments->command_path);
	else
		vec_for_each(pid, &users->pids)
			safe = safe && !is_endangered(file, *pid);
	return safe ? VARIANT_RETURN_PROBE : VARIANT_RETURN_INSTRUCTIONS;
}

static int attach_process(struct attachments *attachments, struct probed_file *file, pid_t pid,
			  struct error *error)
{
	struct links *links = xcalloc(1, sizeof(*links));
	const int status = site_set_attach(&attachments->builder, &file->set, file->variant, pid,
					   links, error);

	map_put(&file->processes, pid, links);
	if (status)
		release_process(file, pid);
	return process_is_alive(pid) ? status : 0;
}

/* For a process that has been running, unprobed, since SINCE. */
static void attach_late(struct attachments *attachments, struct probed_file *file, pid_t pid,
			uint64_t since)
{
	struct error error;

	if (links_backlog() > MAX_BACKLOG) {
		count(attachments, COUNTER_PROCESSES_LOST, 1);
	} else if (attach_process(attachments, file, pid, &error)) {
		count(attachments, COUNTER_PROCESSES_LOST, 1);
		notify(attachments->notifier, "%s", error.text);
	} else {
		count(attachments, COUNTER_LATE_ATTACHES, 1);
		count(attachments, COUNTER_LATE_ATTACH_NS, now_ns() - since);
	}
}

static int attach_file(struct attachments *attachments, struct probed_file *file,
		       struct error *error)
{
	auto_with(pid_list_free) struct pid_list members = {0};
	auto_with(pid_list_free) struct pid_list users = {0};
	int status = 0;

	if (!file->set.per_process)
		return site_set_attach(&attachments->builder, &file->set,
				       VARIANT_RETURN_INSTRUCTIONS, 0, &file->links, error);
	target_list(attachments->target, &members);
	vec_for_each(pid, &members.pids)
		if (attachments->command_path || place_is_mapped_in(&file->set.file, *pid))
			vec_push(&users.pids, *pid);
	file->variant = variant_for(attachments, file, &users);
	vec_for_each(pid, &users.pids)
		status = status ?: attach_process(attachments, file, *pid, error);
	return status;
}

static void detach_file(struct probed_file *file)
{
	links_discard(&file->links);
	map_for_each(entry, &file->processes) {
		auto_free struct links *links = entry->value;

		links_discard(links);
	}
	map_free(&file->processes);
}

static void free_file(const struct attachments *attachments, struct probed_file *file)
{
	detach_file(file);
	site_set_free(&file->set, attachments->builder.object);
	free(file);
}

static int add_file(struct attachments *attachments, const struct plan *plan,
		    const struct place *first, struct error *error)
{
	struct probed_file *file = xcalloc(1, sizeof(*file));
	int status = site_set_build(&attachments->builder, plan, first, &file->set, error);

	if (!status && file->set.per_process) {
		auto_free char *path = xasprintf("/proc/self/fd/%d", file->set.file.file_fd);

		file->needs_runtime = !return_probe_is_safe_for(path);
	}
	if (!status && attachments->attached)
		status = attach_file(attachments, file, error);
	if (status)
		free_file(attachments, file);
	else
		vec_push(&attachments->files, file);
	return status;
}

static bool is_planned(const struct probed_file *file, const struct plan *plan)
{
	vec_for_each(place, &plan->places)
		if (site_set_covers(&file->set, place))
			return true;
	return false;
}

static bool is_known(const struct attachments *attachments, const struct place *place)
{
	vec_for_each(file, &attachments->files)
		if (site_set_covers(&(*file)->set, place))
			return true;
	return false;
}

int attachments_adopt(struct attachments *attachments, const struct plan *plan, struct error *error)
{
	size_t kept = 0;
	int status = 0;

	vec_for_each(file, &attachments->files) {
		if (is_planned(*file, plan))
			attachments->files.items[kept++] = *file;
		else
			free_file(attachments, *file);
	}
	attachments->files.count = kept;
	vec_for_each(place, &plan->places)
		if (!status && !is_known(attachments, place))
			status = add_file(attachments, plan, place, error);
	return status;
}

int attachments_attach(struct attachments *attachments, struct error *error)
{
	int status = attachments->user ? user_object_attach(attachments->user, error) : 0;

	attachments->attached = true;
	attachments->scanned_at = now_ns();
	vec_for_each(file, &attachments->files)
		status = status ?: attach_file(attachments, *file, error);
	attachments->command_path = NULL;
	return status;
}

void attachments_detach(struct attachments *attachments)
{
	attachments->attached = false;
	if (attachments->user)
		user_object_detach(attachments->user);
	vec_for_each(file, &attachments->files)
		detach_file(*file);
}

void attachments_free(struct attachments *attachments)
{
	attachments_detach(attachments);
	vec_for_each(file, &attachments->files)
		free_file(attachments, *file);
	vec_free(&attachments->files);
	map_free(&attachments->scanned);
}

static void give_up_return_probes(struct attachments *attachments, struct probed_file *file)
{
	auto_with(pid_list_free) struct pid_list probed = {0};
	const uint64_t since = now_ns();

	map_for_each(entry, &file->processes)
		vec_push(&probed.pids, (pid_t)entry->key);
	detach_file(file);
	/* Or both sets of probes would fire. */
	links_wait();
	file->variant = VARIANT_RETURN_INSTRUCTIONS;
	vec_for_each(pid, &probed.pids)
		attach_late(attachments, file, *pid, since);
	notify(attachments->notifier,
	       "a process has loaded a runtime that a return probe could crash, so return "
	       "instructions are probed from now on, at up to ten times the cost");
}

/* The process may have mapped the file, or a runtime that makes a return probe unsafe. */
static void reconsider(struct attachments *attachments, struct probed_file *file, pid_t pid,
		       uint64_t since)
{
	const bool is_probed = map_get(&file->processes, pid);

	if (!is_probed &&
	    !(target_has(attachments->target, pid) && place_is_mapped_in(&file->set.file, pid)))
		return;
	if (file->variant == VARIANT_RETURN_PROBE && is_endangered(file, pid))
		give_up_return_probes(attachments, file);
	if (!is_probed)
		attach_late(attachments, file, pid, since);
}

static void follow_in(struct attachments *attachments, struct probed_file *file,
		      const struct tracking *change)
{
	const pid_t pid = (pid_t)change->pid;

	if (change->kind == TRACKING_FORK && map_get(&file->processes, change->parent_pid)) {
		/* A scan may have found it first. */
		if (!map_get(&file->processes, pid))
			attach_late(attachments, file, pid, change->time);
	} else if (change->kind == TRACKING_MMAP) {
		reconsider(attachments, file, pid, change->time);
	} else if (change->kind == TRACKING_EXIT && map_get(&file->processes, pid) &&
		   change->tid == change->pid && process_status_of(pid).threads <= 1) {
		release_process(file, pid);
	}
}

void attachments_follow(struct attachments *attachments, const struct tracking *change)
{
	vec_for_each(file, &attachments->files)
		if (attachments->attached && (*file)->set.per_process)
			follow_in(attachments, *file, change);
}

static void release_dead(struct probed_file *file)
{
	auto_with(pid_list_free) struct pid_list dead = {0};

	map_for_each(entry, &file->processes)
		if (!process_is_alive((pid_t)entry->key))
			vec_push(&dead.pids, (pid_t)entry->key);
	vec_for_each(pid, &dead.pids)
		release_process(file, *pid);
}

void attachments_rescan(struct attachments *attachments, bool only_newcomers)
{
	auto_with(pid_list_free) struct pid_list members = {0};
	auto_with(map_free) struct map known = attachments->scanned;
	const uint64_t since = attachments->scanned_at;

	attachments->scanned = (struct map){0};
	attachments->scanned_at = now_ns();
	target_list(attachments->target, &members);
	vec_for_each(pid, &members.pids)
		map_put(&attachments->scanned, *pid, attachments);
	vec_for_each(file, &attachments->files) {
		if (!attachments->attached || !(*file)->set.per_process)
			continue;
		if (!only_newcomers)
			release_dead(*file);
		vec_for_each(pid, &members.pids)
			if (!map_get(&(*file)->processes, *pid) &&
			    !(only_newcomers && map_get(&known, *pid)))
				reconsider(attachments, *file, *pid, since);
	}
}
