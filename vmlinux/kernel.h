/* The kernel types and fields in use. CO-RE finds each field's true place at load time. */
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/errno.h>

#define TASK_INTERRUPTIBLE 0x1
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_WAKEKILL 0x100
#define TASK_FREEZABLE 0x2000
#define TASK_FROZEN 0x8000
#define MAX_RT_PRIO 100
#define HRTIMER_SOFTIRQ 8
#define CLOCK_MONOTONIC 1
#define TIMER_ABSOLUTE_AND_PINNED 3 /* BPF_F_TIMER_ABS | BPF_F_TIMER_CPU_PIN, since 6.7 */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	struct mm_struct *vm_mm;
	struct file *vm_file;
};

struct mm_struct {
	struct file *exe_file;
	unsigned long start_code;
	unsigned long start_stack;
	unsigned long saved_auxv[1];
	struct uprobes_state uprobes_state;
};

struct return_instance {
	unsigned long stack;
	unsigned long orig_ret_vaddr;
	bool chained;
	struct return_instance *next;
};

struct uprobe_task {
	struct return_instance *return_instances;
	unsigned long vaddr;
	struct uprobe *active_uprobe;
};

struct sched_entity {
	__u64 exec_start;
	__u64 sum_exec_runtime;
	__u64 prev_sum_exec_runtime;
	struct sched_entity *parent;
	struct cfs_rq *cfs_rq;
	struct cfs_rq *my_q;
};

struct rq {
	struct task_struct *curr;
	__u64 clock;
	__u64 clock_task;
	__u64 clock_pelt;
	unsigned long lost_idle_time;
};

struct cfs_rq {
	struct rq *rq;
	struct task_group *tg;
	__u64 throttled_clock_pelt;
	__u64 throttled_clock_pelt_time;
	__u64 throttled_clock_self;
	__u64 throttled_clock_self_time;
	int throttle_count;
};

struct cfs_bandwidth {
	__s64 period;
	__u64 quota;
};

struct kernfs_node {
	struct kernfs_node *__parent; /* NOLINT(bugprone-reserved-identifier) */
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup_root {
	int hierarchy_id;
};

struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
};

struct task_group {
	struct cgroup_subsys_state css;
	struct sched_entity **se;
	struct cfs_bandwidth cfs_bandwidth;
};

struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};

struct sched_info {
	unsigned long long run_delay;
	unsigned long long last_arrival;
	unsigned long long last_queued;
};

struct restart_block {
	struct {
		__u32 *uaddr;
	} futex;
};

struct task_struct {
	struct css_set *cgroups;
	struct sched_entity se;
	struct task_group *sched_task_group;
	bool throttled;
	void *stack;
	__u64 start_time;
	__u64 self_exec_id;
	unsigned long nvcsw;
	unsigned long nivcsw;
	int prio;
	unsigned int flags;
	int pid;
	int tgid;
	char comm[16];
	struct mm_struct *mm;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct uprobe_task *utask;
	struct task_struct *real_parent;
	struct files_struct *files;
	struct sched_info sched_info;
	struct restart_block restart_block;
	struct reclaim_state *reclaim_state;
	struct capture_control *capture_control;
	unsigned int __state; /* NOLINT(bugprone-reserved-identifier) */
	int on_cpu;
	unsigned int in_iowait : 1;
	unsigned int in_memstall : 1;
	unsigned int frozen : 1;
};

struct bpf_iter__task {
	struct task_struct *task;
};

#pragma clang attribute pop
