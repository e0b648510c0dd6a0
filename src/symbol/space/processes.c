#include "symbol/space/processes.h"

#include "os/clock.h"
#include "symbol/runtime/runtimes.h"

#define RECOVERY_PAUSE_NS NS_PER_S
/* Exits can go unreported, so each process is looked at this often anyway. */
#define CHECK_INTERVAL_NS (16 * NS_PER_S)
/* Unmapping is never reported: when this many sightings have piled up, a scan replaces them. */
#define SPARE_SIGHTINGS 512

static struct address_space *add_space(struct process_history *processes, uint32_t pid,
				       uint64_t since)
{
	struct address_space *space = xcalloc(1, sizeof(*space));

	space->context = &processes->context;
	space->earlier = map_get(&processes->spaces, pid);
	space->pid = pid;
	space->since = since;
	space->checked_at = now_ns();
	space->until = UINT64_MAX;
	space->version = next_uid();
	map_put(&processes->spaces, pid, space);
	return space;
}

/* Frees SPACE and all earlier ones. */
static void free_spaces(struct address_space *space)
{
	for (struct address_space *earlier; space; space = earlier) {
		earlier = space->earlier;
		mappings_free(&space->code);
		mappings_free(&space->data);
		jit_free(space->jit);
		runtime_close(space->runtime);
		root_release(space->root);
		free(space);
	}
}

void processes_free(struct process_history *processes)
{
	map_for_each(entry, &processes->spaces)
		free_spaces(entry->value);
	map_free(&processes->spaces);
	images_free(&processes->context.images);
	map_free(&processes->context.roots.by_identity);
}

static struct address_space *running_space(struct process_history *processes, uint32_t pid)
{
	struct address_space *latest = map_get(&processes->spaces, pid);

	return space_is_running(latest) ? latest
					: add_space(processes, pid, latest ? latest->until : 0);
}

static struct address_space *space_at(const struct process_history *processes, uint32_t pid,
				      uint64_t time)
{
	struct address_space *space = map_get(&processes->spaces, pid);

	while (space && space->since > time && space->earlier)
		space = space->earlier;
	return space && time < space->until ? space : NULL;
}

void processes_scan(struct process_history *processes, uint32_t pid)
{
	struct address_space *space = running_space(processes, pid);

	space->wanted = true;
	space_scan(space);
	space_runtime(space);
}

/* Starts PID's next address space. Scans run ahead of records, so some may belong to it. */
static struct address_space *begin_space(struct process_history *processes, uint32_t pid,
					 uint64_t time)
{
	struct address_space *space = add_space(processes, pid, time);
	struct address_space *old = space->earlier;

	if (!old || old->until <= time)
		return space;
	space->until = old->until;
	old->until = time;
	if (old->scanned_at > time) {
		mappings_move_later(&space->code, &old->code, time);
		mappings_move_later(&space->data, &old->data, time);
		space->scanned_at = old->scanned_at;
		space->scanned_count = old->scanned_count;
		space->wanted = old->wanted;
		old->superseded_at = 0;
		old->version = next_uid();
	}
	return space;
}

static void track_fork(struct process_history *processes, const struct tracking *record)
{
	struct address_space *parent = space_at(processes, record->parent_pid, record->time)
					       ?: running_space(processes, record->parent_pid);

	if (!parent->complete && !parent->scanned_at)
		space_scan(parent);

	struct address_space *child = begin_space(processes, record->pid, record->time);

	mappings_inherit(&child->code, &parent->code, record->time);
	mappings_inherit(&child->data, &parent->data, record->time);
	child->complete = parent->complete;
	child->root = root_share(parent->root);
	child->identity = parent->identity;
	child->identity.own_pid = parent->identity.nested ? 0 : record->pid;
	child->identity.started = record->time;
	space_runtime(child);
}

static void track_exec(struct process_history *processes, const struct tracking *record)
{
	const struct address_space *old = space_at(processes, record->pid, record->time);
	struct address_space *space = begin_space(processes, record->pid, record->time);

	space->complete = true;
	space->awaits_program = true;
	if (!old)
		return;
	space->wanted = old->wanted;
	space->root = root_share(old->root);
	space->identity = old->identity;
}

static void track_loss(struct process_history *processes, uint64_t time)
{
	const bool recover = now_ns() - processes->recovered_at >= RECOVERY_PAUSE_NS;

	processes->context.lost_at = time;
	/* Those that are not scanned now, while they still live, are when they are next sampled. */
	map_for_each(entry, &processes->spaces) {
		struct address_space *space = entry->value;

		space->version = next_uid();
		space->awaits_program = false;
		if (recover && space->wanted && space->scanned_at < time)
			space_scan(space);
	}
	if (recover)
		processes->recovered_at = now_ns();
}

void processes_track(struct process_history *processes, const struct tracking *record)
{
	struct address_space *space = space_at(processes, record->pid, record->time);

	/* Pid 0 stands for any process outside perfgate's pid namespace. */
	if (!record->pid && record->kind != TRACKING_LOST)
		return;
	switch (record->kind) {
	case TRACKING_MMAP:
		space = space ?: running_space(processes, record->pid);
		space_add_mapping(space, record);
		/* BPF has to know of it before the first sample. */
		if (record->executable && record->inode)
			space_runtime(space);
		break;
	case TRACKING_FORK:
		if (record->pid != record->parent_pid)
			track_fork(processes, record);
		break;
	case TRACKING_EXEC:
		track_exec(processes, record);
		break;
	case TRACKING_EXIT:
		if (space)
			space->thread_left = true;
		if (space && space->jit)
			space_hold_jit_map(space);
		break;
	case TRACKING_MOVED_IN:
		processes_scan(processes, record->pid);
		break;
	case TRACKING_LOST:
		track_loss(processes, record->time);
		break;
	case TRACKING_KERNEL_CODE:
		break;
	}
}

/* Asking the kernel is surer than counting threads, whose records may be lost or repeat a scan. */
static void check_running(struct address_space *space, uint64_t now)
{
	const bool due = now >= space->checked_at + CHECK_INTERVAL_NS;

	if (due)
		space->checked_at = now;
	if ((space->thread_left || due) && !process_is_alive((pid_t)space->pid)) {
		space->until = now_ns();
		return;
	}
	space->thread_left = false;
	if (space->jit && (space->wanted || due))
		space_hold_jit_map(space);
	if (!space->superseded_at &&
	    space_sightings(space) > 2 * space->scanned_count + SPARE_SIGHTINGS)
		space_scan(space);
}

static void drop_history(struct address_space *space, uint64_t time)
{
	if (space->superseded_at && space->superseded_at < time) {
		mappings_drop_before(&space->code, space->superseded_at);
		mappings_drop_before(&space->data, space->superseded_at);
		space->superseded_at =
			space->scanned_at > space->superseded_at ? space->scanned_at : 0;
		space->version = next_uid();
	}
	while (space->earlier && space->earlier->until >= time)
		space = space->earlier;
	free_spaces(take(space->earlier));
}

static bool trim_runtime(struct runtime *runtime, uint64_t time)
{
	return runtime && runtime->build->ops->forget_before &&
	       runtime->build->ops->forget_before(runtime, time);
}

bool processes_forget_before(struct process_history *processes, uint64_t time, uint64_t now)
{
	VEC(uint32_t) gone = {0};

	map_for_each(entry, &processes->spaces) {
		struct address_space *space = entry->value;

		if (space_is_running(space))
			check_running(space, now);
		if (space->until < time)
			vec_push(&gone, space->pid);
		if (space->jit && jit_trim(space->jit))
			space->version = next_uid();
		if (trim_runtime(space->runtime, time))
			space->version = next_uid();
		drop_history(space, time);
	}
	vec_for_each(pid, &gone)
		free_spaces(map_remove(&processes->spaces, *pid));
	vec_free(&gone);
	return images_trim(&processes->context.images, now);
}

struct address_space *processes_space(struct process_history *processes, uint32_t pid,
				      uint64_t time)
{
	struct address_space *space =
		space_at(processes, pid, time) ?: running_space(processes, pid);

	space->wanted = true;
	if ((!space->complete && !space->scanned_at) ||
	    (space->scanned_at < processes->context.lost_at &&
	     space->since < processes->context.lost_at))
		space_scan(space);
	return space;
}
