/* Which file is ending a wait in poll, select or epoll. */
#pragma once

#include "resource/frames.bpf.h"

/* The kernel's walk of more than this is slow too. */
#define MAX_POLLED_FILES 4096
/* In place of a file's address: which one is not known. */
#define SOME_FILE 1

__noinline __u64 pg_file_of(__u64 task, __u32 descriptor)
{
	struct fdtable *table = BPF_CORE_READ((struct task_struct *)task, files, fdt);

	if (descriptor >= BPF_CORE_READ(table, max_fds))
		return 0;
	return read_kernel_word((__u64)BPF_CORE_READ(table, fd) + descriptor * sizeof(__u64));
}

/* A task sleeps only while the list of ready files is empty, so the first is what wakes it. */
__noinline __u64 pg_epoll_ready_file(__u64 file)
{
	struct eventpoll *epoll = BPF_CORE_READ((struct file *)file, private_data);
	struct list_head *first = BPF_CORE_READ(epoll, rdllist.next);
	struct epitem *item = CONTAINER_OF(first, struct epitem, rdllink);

	/* While another thread takes events off the list, new ones go elsewhere. */
	if (BPF_CORE_READ(epoll, ovflist) != EP_UNACTIVE_PTR)
		return SOME_FILE;
	if (CONTAINER_OF(first, struct eventpoll, rdllist) == epoll ||
	    BPF_CORE_READ(item, ep) != epoll)
		return 0;
	return (__u64)BPF_CORE_READ(item, ffd.file);
}

struct poll_walk {
	__u64 at;
	__u64 end;
	struct poll_table_page *page; /* the next one */
	__u64 found;
};

/* The waker holds the lock of the file's wait queue, which is the queue's first word. */
static long match_locked_queue(__u32 index, struct poll_walk *walk)
{
	struct poll_table_page *page = walk->page;

	if (walk->at >= walk->end) {
		if (!page)
			return 1;
		walk->at = (__u64)page + bpf_core_field_offset(page->entries);
		walk->end = (__u64)BPF_CORE_READ(page, entry);
		walk->page = BPF_CORE_READ(page, next);
		return 0;
	}

	struct poll_table_entry *entry = (struct poll_table_entry *)walk->at;

	walk->at += bpf_core_type_size(struct poll_table_entry);
	if (!(__u32)read_kernel_word((__u64)BPF_CORE_READ(entry, wait_address)))
		return 0;
	walk->found = (__u64)BPF_CORE_READ(entry, filp);
	return 1;
}

/* ADDRESS is the poll_wqueues of a task that is being woken, or of one that IS_LEFT asleep. */
__noinline __u64 pg_poll_ready_file(__u64 address, bool is_left)
{
	struct poll_wqueues *queues = (struct poll_wqueues *)address;
	const __u64 first = address + bpf_core_field_offset(queues->inline_entries);
	const __u64 count = BPF_CORE_READ(queues, inline_index);
	struct poll_walk walk = {first, first + count * bpf_core_type_size(struct poll_table_entry),
				 BPF_CORE_READ(queues, table), SOME_FILE};

	if (!address || (!is_left && !BPF_CORE_READ(queues, triggered)))
		return 0;
	if (count == 1)
		return (__u64)BPF_CORE_READ(queues, inline_entries[0].filp);
	if (!is_left)
		bpf_loop(MAX_POLLED_FILES, match_locked_queue, &walk, 0);
	return walk.found;
}
