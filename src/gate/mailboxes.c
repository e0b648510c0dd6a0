#include "gate/mailboxes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "os/clock.h"
#include "os/limits.h"

/* A kick takes 8 bytes until the next tick, and its interrupt takes a microsecond or more. */
#define KICK_RING_SIZE (1U << 20)
#define SMALL_KICK_RING_SIZE (1U << 18)
#define MANY_CPUS 32

static void *map_shared(int fd, size_t size, int protection, off_t offset)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	return memory == MAP_FAILED ? NULL : memory;
}

static void unmap_shared(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

static int add_ring(struct mailboxes *mailboxes, struct links *fds)
{
	const size_t page = getpagesize();
	const uint32_t size =
		mailboxes->object->cpu_count > MANY_CPUS ? SMALL_KICK_RING_SIZE : KICK_RING_SIZE;
	const int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "pg_kick_ring", 0, 0, size, NULL);

	if (fd < 0)
		return fd;
	vec_push(&fds->fds, fd);

	const struct kick_ring ring = {map_shared(fd, page, PROT_READ | PROT_WRITE, 0),
				       map_shared(fd, page, PROT_READ, page)};
	const int status = ring.consumer && ring.producer ? 0 : -errno;

	vec_push(&mailboxes->rings, ring);
	return status;
}

/* Returns the descriptor of pg_kicks_v1. */
static int create_kicks(struct mailboxes *mailboxes)
{
	uint32_t count = mailboxes->object->cpu_count;
	auto_with(links_close) struct links rings = {0};
	auto_free uint32_t *keys = xcalloc(count, sizeof(*keys));
	int status = 0;

	for (uint32_t cpu = 0; cpu < count && !status; cpu++) {
		keys[cpu] = cpu;
		status = add_ring(mailboxes, &rings);
	}
	if (status || !rings.fds.count)
		return status ?: -ENODEV;

	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = rings.fds.items[0]);
	auto_close int kicks = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "pg_kicks_v1",
					      sizeof(*keys), sizeof(int), count, &options);

	if (kicks < 0)
		return kicks;
	return bpf_map_update_batch(kicks, keys, rings.fds.items, &count, NULL) ?: take_fd(&kicks);
}

static int supply(struct bpf_object *user, const char *name, int fd)
{
	struct bpf_map *map = bpf_object__find_map_by_name(user, name);

	return map ? bpf_map__reuse_fd(map, fd) : -ENOEXEC;
}

static size_t mailboxes_size(const struct object *object)
{
	return object->cpu_count * sizeof(struct perfgate_mailbox);
}

static size_t switches_size(const struct object *object)
{
	return (object->cpu_count + 1) * sizeof(struct perfgate_switch);
}

int mailboxes_open(struct mailboxes *mailboxes, const struct object *object,
		   struct bpf_object *user, struct error *error)
{
	const int by_cpu = bpf_map__fd(object->bpf->maps.pg_mailbox_v1);
	const int switches = bpf_map__fd(object->bpf->maps.pg_switches_v1);

	mailboxes->object = object;
	mailboxes->by_cpu = map_shared(by_cpu, mailboxes_size(object), PROT_READ | PROT_WRITE, 0);
	mailboxes->switches =
		map_shared(switches, switches_size(object), PROT_READ | PROT_WRITE, 0);
	if (!mailboxes->by_cpu || !mailboxes->switches)
		return error_errno(error, "cannot map the BPF state");

	auto_close int kicks = create_kicks(mailboxes);
	int status = kicks < 0 ? kicks : supply(user, "pg_kicks_v1", kicks);

	status = status ?: supply(user, "pg_mailbox_v1", by_cpu);
	status = status ?: supply(user, "pg_switches_v1", switches);
	return status ? error_with_remedy(error, status, "cannot supply the maps of gate.bpf.h")
		      : 0;
}

void mailboxes_close(struct mailboxes *mailboxes)
{
	if (!mailboxes->object)
		return;
	vec_for_each(ring, &mailboxes->rings) {
		unmap_shared(ring->consumer, getpagesize());
		unmap_shared(ring->producer, getpagesize());
	}
	vec_free(&mailboxes->rings);
	unmap_shared(mailboxes->by_cpu, mailboxes_size(mailboxes->object));
	unmap_shared(mailboxes->switches, switches_size(mailboxes->object));
}

void mailboxes_listen(struct mailboxes *mailboxes, bool listening)
{
	const unsigned int cpu_count = mailboxes->object->cpu_count;

	if (listening == mailboxes->listening)
		return;
	mailboxes->listening = listening;
	/* The offs that came meanwhile were not heard. */
	for (unsigned int key = 0; listening && key <= cpu_count; key++)
		__atomic_fetch_and(&mailboxes->switches[key].state, ~(uint64_t)PERFGATE_MAX_DEPTH,
				   __ATOMIC_SEQ_CST);
	for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
		WRITE_ONCE(mailboxes->by_cpu[cpu].owner,
			   listening ? PERFGATE_OWNER_REQUESTS : PERFGATE_OWNER_AWAY);
	mailboxes_tend(mailboxes);
}

void mailboxes_tend(struct mailboxes *mailboxes)
{
	const struct object *object = mailboxes->object;
	uint64_t switches = 0;
	uint64_t closes = 0;

	for (unsigned int cpu = 0; cpu < object->cpu_count; cpu++) {
		switches += READ_ONCE(mailboxes->by_cpu[cpu].dropped_switches);
		closes += READ_ONCE(mailboxes->by_cpu[cpu].dropped_closes);
	}

	const struct pg_sweep sweep = {
		.time = now_ns(),
		.allowance = UINT32_MAX,
		.settle_switches = switches != mailboxes->settled_switches,
		/* Any open window may be one that missed its close, and would absorb later ones. */
		.end_all = closes != mailboxes->settled_closes &&
			   READ_ONCE(object->enabler->mode) == PG_AUTO,
		.end = closes != mailboxes->settled_closes ? PG_END_ABANDONED : PG_END_TIMEOUT,
	};

	if (sweep.settle_switches || sweep.end_all)
		object_sweep(object, sweep);
	mailboxes->settled_switches = switches;
	mailboxes->settled_closes = closes;
	vec_for_each(ring, &mailboxes->rings)
		WRITE_ONCE(*ring->consumer, READ_ONCE(*ring->producer));
}

void mailboxes_count(const struct mailboxes *mailboxes, struct pg_counts *counts)
{
	for (unsigned int cpu = 0; cpu < mailboxes->object->cpu_count; cpu++) {
		counts->probe_hits += READ_ONCE(mailboxes->by_cpu[cpu].calls);
		counts->windows_lost += READ_ONCE(mailboxes->by_cpu[cpu].dropped_opens);
	}
}
