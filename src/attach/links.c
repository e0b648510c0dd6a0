#include "attach/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "os/limits.h"
#include "attach/features.h"
#include "perf/open.h"
#include "os/files.h"

#define PMU_TYPE_PATH(name) "/sys/bus/event_source/devices/" name "/type"
#define SEMAPHORE_SHIFT 32
#define MAX_DETACHERS 64

static int add_link(struct links *links, int fd, struct error *error)
{
	if (fd < 0)
		return error_with_remedy(error, fd, "the kernel refused the attachment");
	vec_push(&links->fds, fd);
	return 0;
}

/* The program runs on every CPU, even though the event is disabled and has only one. */
static int link_event(struct links *links, int program, struct perf_event_attr attr, pid_t pid,
		      uint64_t cookie, struct error *error)
{
	const struct perf_site site = {pid ? -1 : sched_getcpu(), pid ? pid : -1, -1, -1};

	attr.disabled = 1;

	auto_close int event = perf_open(attr, site, "the probe's event", error);
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);

	if (event < 0)
		return event;
	return add_link(links, bpf_link_create(program, event, BPF_PERF_EVENT, &options), error);
}

int link_uprobes(struct links *links, int program, const struct uprobe_batch *batch,
		 struct error *error)
{
	auto_free char *path = xasprintf("/proc/self/fd/%d", batch->file_fd);

	if (!batch->uprobes.count)
		return 0;
	if (kernel_features()->uprobe_multi)
		return add_link(links, uprobe_multi_link(program, path, batch), error);

	const long type = read_kernel_number(PMU_TYPE_PATH("uprobe"), -1);

	if (type < 0)
		return error_set(error, -EOPNOTSUPP,
				 "this kernel has no uprobes (CONFIG_UPROBE_EVENTS)");
	vec_for_each(uprobe, &batch->uprobes) {
		const struct perf_event_attr attr = {
			.type = type,
			.config = uprobe->semaphore_offset << SEMAPHORE_SHIFT,
			.uprobe_path = (uintptr_t)path,
			.probe_offset = uprobe->offset,
		};
		const int status =
			link_event(links, program, attr, batch->pid, uprobe->cookie, error);

		if (status)
			return status;
	}
	return 0;
}

int link_kprobe(struct links *links, int program, const char *function, bool on_return,
		uint64_t cookie, struct error *error)
{
	const long type = read_kernel_number(PMU_TYPE_PATH("kprobe"), -1);
	const struct perf_event_attr attr = {
		.type = type, .config = on_return, .kprobe_func = (uintptr_t)function};

	if (type < 0)
		return error_set(error, -EOPNOTSUPP,
				 "this kernel has no kprobes (CONFIG_KPROBE_EVENTS)");
	return link_event(links, program, attr, 0, cookie, error);
}

int link_tracepoint(struct links *links, int program, uint32_t id, uint64_t cookie,
		    struct error *error)
{
	const struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = id};
	const int status = link_event(links, program, attr, 0, cookie, error);

	if (status == -E2BIG)
		return error_set(
			error, status,
			"the tracepoint has all the 64 programs that the kernel allows; let "
			"one rule cover several targets");
	return status;
}

int link_raw(struct links *links, int program, const char *name, struct error *error)
{
	return add_link(links, bpf_raw_tracepoint_open(name, program), error);
}

void links_close(struct links *links)
{
	while (links->fds.count)
		close(links->fds.items[--links->fds.count]);
	vec_free(&links->fds);
}

struct discarded_link {
	int fd; /* -1 once it is closed */
	const struct links *from;
};

/* Links close in any order, and each rule's are mixed with those of others. */
static struct {
	pthread_mutex_t lock;
	pthread_cond_t progress;
	size_t threads;
	VEC(struct discarded_link) queue; /* oldest first */
	size_t taken;			  /* so many of them have a thread */
	size_t finished;		  /* all before this one are closed */
	uint64_t earlier; /* links that went through the queue before it was last emptied */
} detachers = {.lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};

static void note_closed(size_t index)
{
	detachers.queue.items[index].fd = -1;
	while (detachers.finished < detachers.taken &&
	       detachers.queue.items[detachers.finished].fd < 0)
		detachers.finished++;
	if (detachers.finished == detachers.queue.count) {
		detachers.earlier += detachers.finished;
		detachers.queue.count = detachers.taken = detachers.finished = 0;
	}
	pthread_cond_broadcast(&detachers.progress);
}

static void close_waiting(void)
{
	while (detachers.taken < detachers.queue.count) {
		const size_t index = detachers.taken++;
		const int fd = detachers.queue.items[index].fd;

		pthread_mutex_unlock(&detachers.lock);
		close(fd);
		pthread_mutex_lock(&detachers.lock);
		note_closed(index);
	}
}

static void *run_detacher(void *unused)
{
	pthread_mutex_lock(&detachers.lock);
	close_waiting();
	detachers.threads--;
	pthread_mutex_unlock(&detachers.lock);
	return unused;
}

void links_discard(struct links *links)
{
	pthread_mutex_lock(&detachers.lock);
	while (links->fds.count) {
		pthread_t thread;

		vec_push(&detachers.queue,
			 (struct discarded_link){links->fds.items[--links->fds.count], links});
		if (detachers.threads < MAX_DETACHERS &&
		    !pthread_create(&thread, NULL, run_detacher, NULL)) {
			detachers.threads++;
			pthread_detach(thread);
		}
	}
	if (!detachers.threads)
		close_waiting();
	pthread_mutex_unlock(&detachers.lock);
	vec_free(&links->fds);
}

void links_wait(void)
{
	pthread_mutex_lock(&detachers.lock);
	for (const uint64_t goal = detachers.earlier + detachers.queue.count;
	     detachers.earlier + detachers.finished < goal;)
		pthread_cond_wait(&detachers.progress, &detachers.lock);
	pthread_mutex_unlock(&detachers.lock);
}

static bool is_closing(const struct links *links)
{
	vec_for_each(link, &detachers.queue)
		if (link->fd >= 0 && link->from == links)
			return true;
	return false;
}

void links_wait_for(const struct links *links)
{
	pthread_mutex_lock(&detachers.lock);
	while (is_closing(links))
		pthread_cond_wait(&detachers.progress, &detachers.lock);
	pthread_mutex_unlock(&detachers.lock);
}
