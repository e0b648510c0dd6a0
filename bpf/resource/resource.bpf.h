/*
 * What a task waits on. Nothing is noted as it goes to sleep: its system call and its flags still
 * tell when it is woken, and only a wait that is reported pays for the look.
 */
#pragma once

#include "resource/memory.bpf.h"
#include "resource/polls.bpf.h"
#include "resource/sockets.bpf.h"
#include "syscalls.bpf.h"

/* The first eight bytes of a name. */
#define NAME_WORD(a, b, c, d, e, f, g)                                                             \
	('[' | (a) << 8 | (b) << 16 | (c) << 24 | (__u64)(d) << 32 | (__u64)(e) << 40 |            \
	 (__u64)(f) << 48 | (__u64)(g) << 56)
#define EVENTFD NAME_WORD('e', 'v', 'e', 'n', 't', 'f', 'd')
#define EVENTPOLL NAME_WORD('e', 'v', 'e', 'n', 't', 'p', 'o')
#define SIGNALFD NAME_WORD('s', 'i', 'g', 'n', 'a', 'l', 'f')
#define TIMERFD NAME_WORD('t', 'i', 'm', 'e', 'r', 'f', 'd')
#define PIDFD_PREFIX (__u32) NAME_WORD('p', 'i', 'd', 0, 0, 0, 0)

/* What only the moment of the wake-up tells. A zeroed one: it is not known. */
struct pg_ending {
	__u64 ready_file; /* of a poll: 0 if there is none, or SOME_FILE */
	__u32 state;	  /* in which the task slept */
	__u8 by_interrupt;
	__u8 signalled;
	_Bool by_exit; /* of the waker */
};

/* A task that is off the CPU, in plain numbers, for global functions. */
struct sleeper {
	__u64 task;
	struct kernel_entry entry;
	bool in_io;
	bool is_frozen;
	bool is_stalled; /* for memory, by the kernel's pressure accounting */
	bool frees_memory;
};

static __always_inline void read_sleeper(struct sleeper *sleeper, struct task_struct *task)
{
	read_kernel_entry(&sleeper->entry, task);
	sleeper->task = address_of(task);
	sleeper->entry.stack_end = address_of((void *)sleeper->entry.stack_end);
	sleeper->in_io = BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait);
	sleeper->is_frozen = BPF_CORE_READ_BITFIELD_PROBED(task, frozen);
	sleeper->is_stalled = bpf_core_field_exists(task->in_memstall) &&
			      BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall);
	sleeper->frees_memory = is_freeing_memory(task);
}

#define FIND(what, sleeper)                                                                        \
	pg_find_##what((sleeper)->task,                                                            \
		       kernel_stack_pointer((struct task_struct *)(sleeper)->task),                \
		       (sleeper)->entry.stack_end)

/* Of an anonymous inode; else 0. */
static __always_inline __u64 anonymous_name(struct file *file)
{
	const __u64 magic = BPF_CORE_READ(file, f_inode, i_sb, s_magic);

	if (magic == PID_FS_MAGIC)
		return PIDFD_PREFIX;
	if (magic != ANON_INODE_FS_MAGIC)
		return 0;
	return read_kernel_word((__u64)BPF_CORE_READ(file, f_path.dentry, d_name.name));
}

/* The file that is waking SLEEPER from a poll; or, if it IS_LEFT asleep, the only one polled. */
__noinline __u64 pg_ready_file(const struct sleeper *sleeper, bool is_left)
{
	__u64 file = 0;

	if (!sleeper)
		return 0;
	if (sleeper->entry.class == SYSCALL_EPOLL)
		file = pg_epoll_ready_file(pg_file_of(sleeper->task, sleeper->entry.arguments[0]));
	else if (sleeper->entry.class == SYSCALL_POLL || sleeper->entry.class == SYSCALL_RESTART)
		file = pg_poll_ready_file(FIND(poll, sleeper), is_left);
	if (file > SOME_FILE && anonymous_name((struct file *)file) == EVENTPOLL)
		return pg_epoll_ready_file(file) ?: file;
	return file;
}

/* A regular file gets KIND. */
__noinline int pg_describe_file(struct pg_resource *resource, __u64 address,
				enum pg_resource_kind kind)
{
	struct file *file = (struct file *)address;

	if (!resource || !file)
		return 0;

	const __u64 name = anonymous_name(file);
	const __u16 mode = BPF_CORE_READ(file, f_inode, i_mode);

	if (name == EVENTFD || name == SIGNALFD) {
		resource->kind = PG_ON_LATCH;
	} else if (name == TIMERFD) {
		resource->kind = PG_ON_TIMER;
	} else if ((__u32)name == PIDFD_PREFIX) {
		resource->kind = PG_ON_CHILD;
	} else if (S_ISFIFO(mode)) {
		resource->kind = PG_ON_PIPE;
	} else if (S_ISSOCK(mode)) {
		struct socket *socket = BPF_CORE_READ(file, private_data);

		pg_describe_socket((__u64)BPF_CORE_READ(socket, sk), &resource->address);
		resource->kind = resource->address.kind;
		resource->naming = PG_BY_ADDRESS;
	} else if (!name && !S_ISCHR(mode)) {
		resource->kind = kind;
		resource->naming = PG_BY_PATH;
		pg_name_file(&resource->path, address);
	}
	return 0;
}

static __always_inline bool is_socket(__u64 file)
{
	return S_ISSOCK(BPF_CORE_READ((struct file *)file, f_inode, i_mode));
}

static __always_inline bool is_stream(__u64 file)
{
	const __u16 mode = BPF_CORE_READ((struct file *)file, f_inode, i_mode);

	return S_ISSOCK(mode) || S_ISFIFO(mode);
}

/* The file that the system call is waiting for, or 0. */
__noinline __u64 pg_awaited_file(const struct sleeper *sleeper)
{
	if (!sleeper || sleeper->entry.class < SYSCALL_FILE || sleeper->entry.class > SYSCALL_FCNTL)
		return 0;

	const enum syscall_class class = sleeper->entry.class;
	const __u64 first = pg_file_of(sleeper->task, sleeper->entry.arguments[0]);

	if (class != SYSCALL_SENDFILE && class != SYSCALL_SPLICE)
		return first;

	const __u64 second =
		pg_file_of(sleeper->task, class == SYSCALL_SPLICE ? sleeper->entry.arguments[2]
								  : sleeper->entry.arguments[1]);

	if (sleeper->in_io)
		return is_stream(first) ? second : first;
	return is_socket(second) || !is_stream(first) ? second : first;
}

/* FILE is the one that the system call names, or 0. */
__noinline int pg_describe_disk(struct pg_resource *resource, const struct sleeper *sleeper,
				__u64 file)
{
	struct block_device *device = NULL;

	if (!resource || !sleeper)
		return 0;
	if (sleeper->entry.class == SYSCALL_SYNC_DEVICE) {
		device = BPF_CORE_READ((struct file *)file, f_inode, i_sb, s_bdev);
		file = 0;
	} else if (!file || is_stream(file)) {
		struct vm_area_struct *area = (struct vm_area_struct *)FIND(fault, sleeper);

		file = area ? (__u64)BPF_CORE_READ(area, vm_file) : 0;
		/* Anonymous memory comes from swap. */
		if (area && !file)
			return pg_describe_memory(resource, sleeper->task,
						  pg_limiting_group(sleeper->task, true));
		if (!file)
			device = (struct block_device *)FIND(device, sleeper);
	}
	resource->kind = PG_ON_DISK;
	if (file)
		pg_name_file(&resource->path, file);
	if (file || (device && name_device(&resource->path, device)))
		resource->naming = PG_BY_PATH;
	return 0;
}

/* A call that goes on after a stop has lost its number, but not its arguments. */
static __always_inline enum syscall_class restarted_class(const struct sleeper *sleeper)
{
	struct task_struct *task = (struct task_struct *)sleeper->task;

	if (FIND(poll, sleeper))
		return SYSCALL_POLL;
	/* A sleep on the real-time clock has 0 in both. */
	return sleeper->entry.arguments[0] >= 4096 &&
			       (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) ==
				       sleeper->entry.arguments[0]
		       ? SYSCALL_FUTEX
		       : SYSCALL_SLEEP;
}

/* A sleep that a signal would end, in a call that is there to wait. */
__noinline int pg_describe_call(struct pg_resource *resource, const struct sleeper *sleeper,
				const struct pg_ending *ending)
{
	if (!resource || !sleeper || !ending)
		return 0;

	const enum syscall_class class = sleeper->entry.class == SYSCALL_RESTART
						 ? restarted_class(sleeper)
						 : sleeper->entry.class;

	switch (class) {
	case SYSCALL_FUTEX:
		resource->futex = sleeper->entry.arguments[0];
		__attribute__((fallthrough));
	case SYSCALL_FUTEXES:
		resource->kind = PG_ON_FUTEX;
		break;
	case SYSCALL_SLEEP:
		resource->kind = PG_ON_TIMER;
		break;
	case SYSCALL_LATCH:
		resource->kind = ending->by_exit && ending->signalled ? PG_ON_CHILD : PG_ON_LATCH;
		break;
	case SYSCALL_WAIT:
		resource->kind = PG_ON_CHILD;
		return 0;
	case SYSCALL_POLL:
	case SYSCALL_EPOLL:
		resource->kind = PG_ON_POLL;
		if (ending->ready_file == SOME_FILE)
			return 0;
		if (ending->ready_file)
			return pg_describe_file(resource, ending->ready_file, PG_ON_POLL);
		break;
	default:
		return 0;
	}
	/* No other interrupt knows of these waits. */
	resource->timed_out = ending->by_interrupt && !ending->signalled;
	return 0;
}

static __always_inline bool awaits_file_lock(const struct kernel_entry *entry)
{
	const __u32 command = entry->arguments[1];

	return entry->class == SYSCALL_FLOCK ||
	       (entry->class == SYSCALL_FCNTL && (command == F_SETLKW || command == F_OFD_SETLKW));
}

/* RESOURCE is blank. */
__noinline int pg_describe_sleep(struct pg_resource *resource, const struct sleeper *sleeper,
				 const struct pg_ending *ending)
{
	if (!resource || !sleeper || !ending)
		return 0;

	const enum syscall_class class = sleeper->entry.class;
	const bool is_deep = ending->state & TASK_UNINTERRUPTIBLE;

	resource->signalled = ending->signalled;
	/* To the freezer, a parent that waits in vfork() counts as frozen already. */
	if ((sleeper->is_frozen && !is_deep) ||
	    ending->state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN)) {
		resource->kind = PG_ON_STOP;
		return 0;
	}
	if (sleeper->frees_memory)
		return pg_describe_memory(resource, sleeper->task, 0);
	if (sleeper->is_stalled)
		return pg_describe_memory(resource, sleeper->task,
					  pg_limiting_group(sleeper->task, true));

	const __u64 file = pg_awaited_file(sleeper);

	/* An io_uring that waits for anything at all is in I/O, but a signal would end that. */
	if ((sleeper->in_io && (is_deep || file)) || class == SYSCALL_SYNC_FILE ||
	    class == SYSCALL_SYNC_DEVICE)
		return pg_describe_disk(resource, sleeper, file);
	if (!is_deep && file)
		return pg_describe_file(resource, file,
					awaits_file_lock(&sleeper->entry) ? PG_ON_FILE_LOCK
									  : PG_ON_UNKNOWN);
	if (!is_deep)
		return pg_describe_call(resource, sleeper, ending);

	/* A task over memory.high is put to sleep for a time, wherever it is. */
	const __u64 group = ending->by_interrupt && ending->state & TASK_WAKEKILL
				    ? pg_limiting_group(sleeper->task, false)
				    : 0;

	if (group)
		return pg_describe_memory(resource, sleeper->task, group);
	resource->kind = class == SYSCALL_CLONE && ending->state & TASK_FREEZABLE ? PG_ON_CHILD
										  : PG_ON_KERNEL;
	return is_stream(file) ? 0 : pg_describe_file(resource, file, PG_ON_KERNEL);
}

static __always_inline void clear_resource(struct pg_resource *resource)
{
	__builtin_memset(resource, 0, __builtin_offsetof(struct pg_resource, path));
}

/* TASK is off the CPU, or about to take it, after a sleep that ended as ENDING says. */
static __noinline int describe_sleep(struct pg_resource *resource, struct task_struct *task,
				     const struct pg_ending *ending)
{
	struct sleeper sleeper = {};

	read_sleeper(&sleeper, task);
	return pg_describe_sleep(resource, &sleeper, ending);
}

/* TASK is being woken, or else IS_LEFT asleep. */
static __noinline int note_ending(struct pg_ending *ending, struct task_struct *task, bool is_left)
{
	struct sleeper sleeper = {};

	read_sleeper(&sleeper, task);
	ending->ready_file = pg_ready_file(&sleeper, is_left);
	return 0;
}

/* The bytes of RESOURCE that are in use. */
static __always_inline __u64 resource_size(const struct pg_resource *resource)
{
	const __u64 start = __builtin_offsetof(struct pg_resource, path);

	if (resource->naming == PG_UNNAMED)
		return start;
	if (resource->naming == PG_BY_ADDRESS)
		return start + sizeof(resource->address);
	return __builtin_offsetof(struct pg_resource, path.names) + resource->path.names_size;
}
