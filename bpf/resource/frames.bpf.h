/*
 * What a sleeping task waits for is often noted only in its own kernel stack. Each structure that
 * is sought there is known by pointers that must agree, so a stray word cannot pass for it.
 */
#pragma once

#include "resource/paths.bpf.h"

struct frame_search {
	__u64 task;
	__u64 at;
	__u64 found;
};

static __always_inline __u64 read_kernel_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* Calls CALLBACK for each word from FROM up to END. Returns what it has found, or 0. */
#define SEARCH_FRAMES(callback, task, from, end)                                                   \
	({                                                                                         \
		struct frame_search search_ = {(task), (from), 0};                                 \
		bpf_loop(earlier((end)-search_.at, SMALLEST_TASK_STACK) / sizeof(__u64), callback, \
			 &search_, 0);                                                             \
		search_.found;                                                                     \
	})

static long match_poll(__u32 index, struct frame_search *search)
{
	const __u64 at = search->at + index * sizeof(__u64);
	struct poll_wqueues *queues = CONTAINER_OF(at, struct poll_wqueues, polling_task);

	if (read_kernel_word(at) != search->task ||
	    BPF_CORE_READ(queues, inline_entries[0].wait.private) != queues)
		return 0;
	search->found = (__u64)queues;
	return 1;
}

static long match_fault(__u32 index, struct frame_search *search)
{
	struct vm_fault *fault = (struct vm_fault *)(search->at + index * sizeof(__u64));
	struct vm_area_struct *area = BPF_CORE_READ(fault, vma);
	struct task_struct *task = (struct task_struct *)search->task;

	/* A read of any other address takes a fault of its own. */
	if ((__s64)area >= 0 || BPF_CORE_READ(area, vm_mm) != BPF_CORE_READ(task, mm))
		return 0;

	const __u64 address = BPF_CORE_READ(fault, address);

	if (address < BPF_CORE_READ(area, vm_start) || address >= BPF_CORE_READ(area, vm_end))
		return 0;
	search->found = (__u64)area;
	return 1;
}

static __always_inline bool is_device(struct block_device *device)
{
	struct gendisk *disk = BPF_CORE_READ(device, bd_disk);

	return disk && BPF_CORE_READ(disk, part0, bd_disk) == disk;
}

/* A wait for a buffer, or for a page of a file. */
static long match_device(__u32 index, struct frame_search *search)
{
	const __u64 at = search->at + index * sizeof(__u64);

	if (read_kernel_word(at) != search->task)
		return 0;

	struct wait_bit_queue_entry *bit =
		CONTAINER_OF(at, struct wait_bit_queue_entry, wq_entry.private);
	struct wait_page_queue *page = CONTAINER_OF(at, struct wait_page_queue, wait.private);
	struct buffer_head *buffer = BPF_CORE_READ(bit, key.flags);
	struct block_device *device = BPF_CORE_READ(buffer, b_bdev);

	if (!is_device(device))
		device = BPF_CORE_READ(page, folio, mapping, host, i_sb, s_bdev);
	if (!is_device(device))
		return 0;
	search->found = (__u64)device;
	return 1;
}

/* The struct poll_wqueues of a poll or a select. */
__noinline __u64 pg_find_poll(__u64 task, __u64 from, __u64 end)
{
	return SEARCH_FRAMES(match_poll, task, from, end);
}

/* The struct vm_area_struct of a page fault. */
__noinline __u64 pg_find_fault(__u64 task, __u64 from, __u64 end)
{
	return SEARCH_FRAMES(match_fault, task, from, end);
}

/* The struct block_device that a wait for I/O is on. */
__noinline __u64 pg_find_device(__u64 task, __u64 from, __u64 end)
{
	return SEARCH_FRAMES(match_device, task, from, end);
}
