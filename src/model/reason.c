#include "model/reason.h"

#include <string.h>

#include "base/memory.h"

#define PREFIXES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *const reason_names[REASON_COUNT] = {
#define X(id, name) [REASON_##id] = #name,
	REASONS(X)
#undef X
};

struct reason_rule {
	enum reason reason;
	const char *const *prefixes;
};

static const char *const *const reclaim = PREFIXES(
	"try_to_free_pages", "try_to_free_mem_cgroup_pages", "do_try_to_free_pages", "shrink_node",
	"mem_cgroup_handle_over_high", "reclaim_high", "reclaim_throttle",
	"throttle_direct_reclaim", "try_to_compact_pages", "compact_zone", "alloc_pages_direct_",
	"mem_cgroup_oom", "mem_cgroup_out_of_memory", "out_of_memory", "migration_entry_wait");

/* Each machine puts a prefix of its own before a system call's name. */
static bool is_pausing(struct kernel_frames frames)
{
	for (size_t i = 0; i < frames.count; i++)
		if (strstr(frames.names[i], "_sys_pause"))
			return true;
	return false;
}

/* The first rule that any frame matches counts: reclaim may wait for a disk, and a disk for a lock.
 */
static const struct reason_rule waiter_rules[] = {
	{REASON_STOPPED, PREFIXES("do_signal_stop", "do_freezer_trap", "refrigerator",
				  "ptrace_stop", "do_jobctl_trap")},
	{REASON_MEMORY, reclaim},
	{REASON_DISK,
	 PREFIXES("io_schedule", "vfs_fsync", "do_fsync", "ksys_sync", "sync_filesystem",
		  "file_write_and_wait", "filemap_fdatawait", "folio_wait_", "wait_on_page_",
		  "wait_on_buffer", "submit_bio_wait", "blk_", "blkdev_", "blkcg_maybe_throttle",
		  "balance_dirty_pages", "jbd2_", "wait_transaction_locked", "xlog_",
		  "xfs_log_force", "btrfs_sync_", "wb_wait_for_completion", "iomap_dio_",
		  "swap_read", "read_events", "rpc_wait_bit_killable", "request_wait_answer")},
	{REASON_CHILD, PREFIXES("do_wait", "kernel_wait", "wait_for_vfork_done", "kernel_clone")},
	{REASON_SLEEP, PREFIXES("do_nanosleep", "hrtimer_nanosleep", "common_nsleep", "msleep")},
	{REASON_LOCK,
	 PREFIXES("futex_", "do_futex", "locks_lock_", "flock_lock_", "posix_lock_", "fcntl_setlk",
		  "do_lock_file_wait", "do_sys_flock", "do_semtimedop", "mutex_lock", "rt_mutex_",
		  "rwsem_down_", "down_read", "down_write", "percpu_rwsem_wait", "lock_sock")},
	{REASON_PIPE, PREFIXES("pipe_read", "pipe_write", "pipe_wait", "anon_pipe_", "fifo_pipe_",
			       "fifo_open", "eventfd_read")},
};

/* For a wait that could be for anything, such as epoll's. */
static const struct reason_rule waker_rules[] = {
	{REASON_CHILD, PREFIXES("do_notify_parent", "do_notify_pidfd")},
	{REASON_PIPE, PREFIXES("pipe_read", "pipe_write", "pipe_release", "anon_pipe_",
			       "fifo_pipe_", "eventfd_write")},
	/* A latch, as PostgreSQL sets one. */
	{REASON_LOCK, PREFIXES("kill_pid_info", "kill_something_info", "do_send_specific")},
};

const char *state_name(enum thread_state state)
{
	static const char *const names[STATE_COUNT] = {"running", "runnable", "blocked",
						       "unsampled"};

	return names[state];
}

const char *reason_name(enum reason reason)
{
	return reason_names[reason];
}

int reason_named(const char *name)
{
	for (int reason = 0; name && reason < REASON_COUNT; reason++)
		if (!strcmp(reason_names[reason], name))
			return reason;
	return -1;
}

/* Leading underscores come and go between kernels, so they do not count. */
static bool has_frame(struct kernel_frames frames, const char *const *prefixes)
{
	for (size_t i = 0; i < frames.count; i++) {
		const char *name = frames.names[i] + strspn(frames.names[i], "_");

		for (const char *const *prefix = prefixes; *prefix; prefix++)
			if (**prefix == *name && !strncmp(name, *prefix, strlen(*prefix)))
				return true;
	}
	return false;
}

static enum reason by_rules(struct kernel_frames frames, const struct reason_rule *rules,
			    size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (has_frame(frames, rules[i].prefixes))
			return rules[i].reason;
	return REASON_OTHER;
}

enum reason reason_of_running(struct kernel_frames sample)
{
	return has_frame(sample, reclaim) ? REASON_MEMORY : REASON_CPU;
}

enum reason reason_of_blocking(struct kernel_frames waiter, struct kernel_frames waker,
			       const char *waker_comm)
{
	const enum reason own = by_rules(waiter, waiter_rules, ARRAY_SIZE(waiter_rules));

	if (waker_comm && !strcmp(waker_comm, "[timer]") &&
	    (own == REASON_OTHER || own == REASON_LOCK))
		return REASON_SLEEP;
	if (own != REASON_OTHER)
		return own;
	if (waker_comm && !strcmp(waker_comm, "[disk]"))
		return REASON_DISK;

	const enum reason wakers = by_rules(waker, waker_rules, ARRAY_SIZE(waker_rules));

	/* pause() cannot wait for a latch: it would miss a signal that came just before. */
	return wakers == REASON_LOCK && is_pausing(waiter) ? REASON_OTHER : wakers;
}

struct kernel_frames kernel_frames_of(const struct stack *stack,
				      const char *names[static MAX_KERNEL_FRAMES])
{
	size_t count = 0;

	for (; stack && count < stack->count && count < MAX_KERNEL_FRAMES &&
	       stack->locations[count]->module->kind == MODULE_KERNEL;
	     count++) {
		const struct location *location = stack->locations[count];

		names[count] = location->frames[location->frame_count - 1].function;
	}
	return (struct kernel_frames){names, count};
}
