/* Who is in the target, what their ids are, and each thread's entry. */
#pragma once

#include "maps.bpf.h"

/* Keys above every thread id: for each CPU's idle task, and for windows that no thread owns. */
#define KEY_IDLE 0x80000000U
#define KEY_PARKED 0xa0000000U
#define KEY_SWITCH 0xc0000000U
#define KEY_MANUAL 0xffffffffU

static const struct pg_thread blank_thread;
static const struct pg_labelled_window blank_label;

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (struct upid *)((char *)pid + bpf_core_field_offset(pid->numbers) +
			       (__u64)level * bpf_core_type_size(struct upid));
}

/* The id in the loader's pid namespace, or 0 outside it. */
__noinline __u32 pg_visible_id(__u64 address)
{
	struct pid *pid = (struct pid *)address;
	const __u32 level = shared.namespace_level;
	struct upid *number = upid_at(pid, level);

	if (BPF_CORE_READ(pid, level) < level ||
	    (__u64)BPF_CORE_READ(number, ns) != shared.pid_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

/* The verifier lets a global function take a number, but not a pointer of just any type. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = 0;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline __u32 pid_of(struct task_struct *task)
{
	if (!config.in_pid_namespace)
		return task->tgid;
	return pg_visible_id((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline __u32 tid_of(struct task_struct *task)
{
	if (!config.in_pid_namespace)
		return task->pid;
	return pg_visible_id((__u64)BPF_CORE_READ(task, thread_pid));
}

static __always_inline void describe(struct pg_task *out, struct task_struct *task)
{
	out->pid = pid_of(task);
	out->tid = tid_of(task);
	__builtin_memcpy(out->comm, task->comm, sizeof(out->comm));
}

static __always_inline bool current_in_target(__u32 pid)
{
	if (pid == config.self_pid || (config.in_pid_namespace && !pid))
		return false;
	if (config.target == PG_TARGET_PIDS)
		return LOOKUP(pg_targets, pid);
	if (config.target == PG_TARGET_CGROUP)
		return bpf_current_task_under_cgroup(&pg_cgroup, 0) == 1;
	return true;
}

static __always_inline __u32 key_of(struct task_struct *task)
{
	const __u32 tid = task->pid;

	return tid ? tid : KEY_IDLE | bpf_get_smp_processor_id();
}

static __always_inline bool is_watched(__u32 key)
{
	return watched[key % WATCH_SIZE];
}

static __always_inline struct pg_thread *thread_find(__u32 key)
{
	return is_watched(key) ? LOOKUP(pg_windows, key) : NULL;
}

static __always_inline bool is_open(const struct pg_thread *thread)
{
	return thread->window.open == PG_IN_WINDOW;
}

/* A trigger on a lock can fire inside a map's own lock, and must not take it again. */
static __always_inline bool begin_map_change(struct pg_cpu *cpu)
{
	return config.may_wake || !__sync_lock_test_and_set(&cpu->changing_maps, 1);
}

static __always_inline void end_map_change(struct pg_cpu *cpu)
{
	if (!config.may_wake)
		cpu->changing_maps = 0;
}

static __noinline struct pg_thread *thread_create(struct pg_cpu *cpu, __u32 key)
{
	if (!begin_map_change(cpu))
		return NULL;
	if (!bpf_map_update_elem(&pg_windows, &key, &blank_thread, BPF_NOEXIST)) {
		__sync_fetch_and_add(&watched[key % WATCH_SIZE], 1);
		__sync_fetch_and_add(&shared.thread_count, 1);
		if (config.has_label)
			bpf_map_update_elem(&pg_labels, &key, &blank_label, BPF_NOEXIST);
	}
	end_map_change(cpu);

	struct pg_thread *thread = bpf_map_lookup_elem(&pg_windows, &key);

	if (thread)
		thread->key = key;
	return thread;
}

/* Returns false if that must wait. */
static __noinline bool thread_delete(struct pg_cpu *cpu, __u32 key)
{
	if (!begin_map_change(cpu))
		return false;
	if (config.has_label)
		bpf_map_delete_elem(&pg_labels, &key);
	if (!bpf_map_delete_elem(&pg_windows, &key)) {
		__sync_fetch_and_add(&watched[key % WATCH_SIZE], -1);
		__sync_fetch_and_add(&shared.thread_count, -1);
	}
	end_map_change(cpu);
	return true;
}
