#include "report/load/links.h"

#include "model/path.h"
#include "report/load/names.h"

static uint32_t add_link(struct loader *loader, struct report_link link, uint32_t waiter_pid)
{
	struct selection *selection = loader->selection;

	link.same_process = link.thread.pid == waiter_pid;

	const uint32_t fields[] = {link.thread.comm, link.reason, link.resource,     link.stack,
				   link.cgroup,	     link.quota,  link.same_process, link.next};
	const uint64_t of_name = hash_bytes(0, fields, sizeof(fields));
	const uint64_t of_thread = hash_mix(of_name, link.thread.tid);
	const bool with_id = link_has_thread_id(selection->links.count);
	uint64_t known;
	uint32_t index;

	/* Every scan must give a row the same link, before the limit and after it. */
	if (numbers_get(&loader->shared[SHARED_LINK], of_thread, &known))
		return known;
	if (load_is_new(loader, SHARED_LINK, with_id ? of_thread : of_name, selection->links.count,
			&index))
		vec_push(&selection->links, link);
	return index;
}

static struct report_link read_link(struct loader *loader, int64_t id, unsigned int depth)
{
	enum {
		THREAD,
		REASON,
		RESOURCE,
		STACK,
		CGROUP,
		QUOTA,
		NEXT
	};
	sqlite3_stmt *row = load_row(loader, LOOKUP_LINK, id);

	if (!row)
		return link_to(NO_THREAD, REASON_OTHER);

	const int reason = reason_named(capture_text(row, REASON));
	const int64_t next = sqlite3_column_int64(row, NEXT);
	struct report_link link = {
		.thread = load_thread(loader, sqlite3_column_int64(row, THREAD)),
		.reason = reason < 0 ? REASON_OTHER : reason,
		.resource = load_resource(loader, sqlite3_column_int64(row, RESOURCE)),
		.stack = load_stack(loader, sqlite3_column_int64(row, STACK)),
		.cgroup = load_resource(loader, sqlite3_column_int64(row, CGROUP)),
		.quota = reason == REASON_THROTTLED
				 ? load_quota(loader, sqlite3_column_int64(row, QUOTA))
				 : NO_INDEX,
		.next = NO_INDEX,
	};

	if (link.thread.comm == NO_INDEX || (next && depth + 1 == MAX_CHAIN))
		capture_damaged(&loader->reader, "link %ld has no thread, or its chain no end", id);
	/* As for the window's own thread, a sample's stack may say more than that it ran. */
	if (link.reason == REASON_CPU && link.stack != NO_INDEX && !loader->reader.failure)
		link.reason =
			loader->selection->paths.items[stack_path(loader->selection, link.stack)]
				.running_reason;
	if (next && !loader->reader.failure)
		link.next = add_link(loader, read_link(loader, next, depth + 1), link.thread.pid);
	return link;
}

struct report_link load_link(struct loader *loader, int64_t id)
{
	struct cached_link *cached = &loader->links[(uint64_t)id % ROW_CACHE];

	if (!id || cached->id != id)
		*cached = (struct cached_link){id, read_link(loader, id, 0)};
	return cached->link;
}

static enum reason reason_of_wait(struct loader *loader, const struct report_wait *wait)
{
	const struct selection *selection = loader->selection;
	const uint32_t fields[] = {stack_path(selection, wait->stack),
				   stack_path(selection, wait->waker_stack), wait->waker.comm};
	const uint64_t key = hash_bytes(1, fields, sizeof(fields));
	struct cached_reason *cached = &loader->reasons[key % ROW_CACHE];
	const char *waiter[MAX_KERNEL_FRAMES];
	const char *waker[MAX_KERNEL_FRAMES];

	if (cached->key != key)
		*cached = (struct cached_reason){
			key, reason_of_blocking(kernel_frames_in(selection, fields[0], waiter),
						kernel_frames_in(selection, fields[1], waker),
						wait->waker.comm == NO_INDEX
							? NULL
							: comm_of(selection, wait->waker))};
	return cached->reason;
}

void explain_wait(struct loader *loader, const struct report_window *window,
		  struct report_wait *wait)
{
	if (wait->blocked_ns)
		wait->reason = reason_of_wait(loader, wait);
	if (window->has_parts)
		return;
	/* An interrupt adds nothing to a reason. What a thread did before the wake-up is unknown.
	 */
	if (wait->blocked_ns && wait->waker.comm != NO_INDEX &&
	    (wait->waker.pid || wait->reason == REASON_OTHER))
		wait->waker_link = add_link(loader, link_to(wait->waker, REASON_UNSAMPLED),
					    window->thread.pid);
	if (wait->runnable_ns && wait->holder.comm != NO_INDEX && !only_throttled(wait))
		wait->holder_link =
			add_link(loader, link_to(wait->holder, REASON_CPU), window->thread.pid);
}
