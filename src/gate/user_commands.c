#include "gate/user_commands.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <perfgate/gate_abi.h>
#include <sys/mman.h>

#include "os/clock.h"
#include "os/limits.h"

/* A wake-up takes 8 bytes until the next tick, and its interrupt takes a microsecond or more. */
#define WAKEUP_RING_SIZE (1U << 20)
#define SMALL_WAKEUP_RING_SIZE (1U << 18)
#define MANY_CPUS 32

struct wakeup_ring {
	unsigned long *consumer;
	unsigned long *producer;
};

struct user_commands {
	const struct gate_object *object;
	struct perfgate_queue *queues; /* by CPU */
	struct perfgate_switch *switches;
	VEC(struct wakeup_ring) rings;
	uint64_t settled_switches; /* the drops that have been dealt with */
	uint64_t settled_closes;
	bool listening;
};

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

static int add_ring(struct user_commands *commands, struct links *fds)
{
	const size_t page = getpagesize();
	const uint32_t size =
		commands->object->cpu_count > MANY_CPUS ? SMALL_WAKEUP_RING_SIZE : WAKEUP_RING_SIZE;
	const int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "pg_wakeup_ring", 0, 0, size, NULL);

	if (fd < 0)
		return fd;
	vec_push(&fds->fds, fd);

	const struct wakeup_ring ring = {map_shared(fd, page, PROT_READ | PROT_WRITE, 0),
					 map_shared(fd, page, PROT_READ, page)};
	const int status = ring.consumer && ring.producer ? 0 : -errno;

	vec_push(&commands->rings, ring);
	return status;
}

/* Returns the descriptor of pg_kicks_v1. */
static int create_wakeups(struct user_commands *commands)
{
	uint32_t count = commands->object->cpu_count;
	auto_with(links_close) struct links rings = {0};
	auto_free uint32_t *keys = xcalloc(count, sizeof(*keys));
	int status = 0;

	for (uint32_t cpu = 0; cpu < count && !status; cpu++) {
		keys[cpu] = cpu;
		status = add_ring(commands, &rings);
	}
	if (status || !rings.fds.count)
		return status ?: -ENODEV;

	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = rings.fds.items[0]);
	auto_close int wakeups = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "pg_kicks_v1",
						sizeof(*keys), sizeof(int), count, &options);

	if (wakeups < 0)
		return wakeups;
	return bpf_map_update_batch(wakeups, keys, rings.fds.items, &count, NULL)
		       ?: take_fd(&wakeups);
}

static size_t queues_size(const struct gate_object *object)
{
	return object->cpu_count * sizeof(struct perfgate_queue);
}

static size_t switches_size(const struct gate_object *object)
{
	return (object->cpu_count + 1) * sizeof(struct perfgate_switch);
}

int user_commands_open(const struct gate_object *object, struct user_object *user,
		       struct user_commands **out, struct error *error)
{
	const int queues = bpf_map__fd(object->bpf->maps.pg_mailbox_v1);
	const int switches = bpf_map__fd(object->bpf->maps.pg_switches_v1);
	struct user_commands *commands = *out = xcalloc(1, sizeof(*commands));

	commands->object = object;
	commands->queues = map_shared(queues, queues_size(object), PROT_READ | PROT_WRITE, 0);
	commands->switches = map_shared(switches, switches_size(object), PROT_READ | PROT_WRITE, 0);
	if (!commands->queues || !commands->switches)
		return error_errno(error, "cannot map the BPF state");

	auto_close int wakeups = create_wakeups(commands);

	if (wakeups < 0)
		return error_with_remedy(error, wakeups, "cannot supply the maps of gate.bpf.h");
	return user_object_load(user, &(struct public_maps){switches, queues, wakeups}, error);
}

void user_commands_close(struct user_commands *commands)
{
	if (!commands)
		return;
	vec_for_each(ring, &commands->rings) {
		unmap_shared(ring->consumer, getpagesize());
		unmap_shared(ring->producer, getpagesize());
	}
	vec_free(&commands->rings);
	unmap_shared(commands->queues, queues_size(commands->object));
	unmap_shared(commands->switches, switches_size(commands->object));
	free(commands);
}

void user_commands_listen(struct user_commands *commands, bool listening)
{
	const unsigned int cpu_count = commands->object->cpu_count;

	if (listening == commands->listening)
		return;
	commands->listening = listening;
	/* The offs that came meanwhile were not heard. */
	for (unsigned int key = 0; listening && key <= cpu_count; key++)
		__atomic_fetch_and(&commands->switches[key].state, ~(uint64_t)PERFGATE_MAX_DEPTH,
				   __ATOMIC_SEQ_CST);
	for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
		WRITE_ONCE(commands->queues[cpu].owner,
			   listening ? PERFGATE_OWNER_REQUESTS : PERFGATE_OWNER_AWAY);
	user_commands_tend(commands);
}

void user_commands_tend(struct user_commands *commands)
{
	const struct gate_object *object = commands->object;
	uint64_t switches = 0;
	uint64_t closes = 0;

	for (unsigned int cpu = 0; cpu < object->cpu_count; cpu++) {
		switches += READ_ONCE(commands->queues[cpu].dropped_switches);
		closes += READ_ONCE(commands->queues[cpu].dropped_closes);
	}

	const struct pg_sweep sweep = {
		.time = now_ns(),
		.allowance = UINT32_MAX,
		.settle_switches = switches != commands->settled_switches,
		/* Any open window may be one that missed its close, and would absorb later ones. */
		.end_all = closes != commands->settled_closes &&
			   READ_ONCE(object->enabler->mode) == PG_AUTO,
		.end = closes != commands->settled_closes ? PG_END_ABANDONED : PG_END_TIMEOUT,
	};

	if (sweep.settle_switches || sweep.end_all)
		object_sweep(object, sweep);
	commands->settled_switches = switches;
	commands->settled_closes = closes;
	vec_for_each(ring, &commands->rings)
		WRITE_ONCE(*ring->consumer, READ_ONCE(*ring->producer));
}

void user_commands_count(const struct user_commands *commands, struct pg_counts *counts)
{
	for (unsigned int cpu = 0; cpu < commands->object->cpu_count; cpu++) {
		counts->probe_hits += READ_ONCE(commands->queues[cpu].calls);
		counts->windows_lost += READ_ONCE(commands->queues[cpu].dropped_opens);
	}
}
