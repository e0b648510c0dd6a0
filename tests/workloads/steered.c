/*
 * steered STEP...: drives libperfgate. Each step logs its status and the library's message.
 *
 *   new[:keep|:future|:sizeless]  free       the enabler
 *   event[:CPU] cycles inherited tracepoint:ID file     make the descriptor that later steps use
 *   drop enable                   close that descriptor; enable the event behind the library's back
 *   bind:CPU open:CPU close:CPU depth:CPU saturate
 *   load:OBJECT share:OBJECT reshare verdict     a BPF object, and what its last call returned
 *   getppid getsid cpu:N go
 *   storm:N                       N pairs of getppid and getsid on each of two CPUs, after a "go"
 *   race                          threads open and close the enabler at once
 *   spin                          logs the samples, and the time that the event ran
 */
/* Build flags: -Iinclude */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perfgate/perfgate.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "workload.h"

#define RING_SIZE (2 * 4096L)
#define MAX_LINKS 4

static struct perfgate_enabler *enabler;
static struct perfgate_error error;
static struct bpf_object *object;
static struct bpf_link *links[MAX_LINKS];
static struct perf_event_mmap_page *ring;
static int event = -1;
static int number;

static int open_event(struct perf_event_attr attr, int cpu)
{
	attr.size = sizeof(attr);
	attr.sample_period = MS;
	attr.disabled = 1;
	event = syscall(SYS_perf_event_open, &attr, 0, cpu, -1, 0);
	require(event >= 0, "perf_event_open");
	ring = mmap(NULL, RING_SIZE, PROT_READ, MAP_SHARED, event, 0);
	return 0;
}

static int new_enabler(const char *kind)
{
	struct {
		struct perfgate_options known;
		size_t future;
	} options = {{strcmp(kind, "sizeless") ? sizeof(options) : 0, !strcmp(kind, "keep")},
		     !strcmp(kind, "future")};

	return perfgate_enabler_new(&options.known, &enabler, &error);
}

static int load(const char *path, bool shared)
{
	struct bpf_program *program;
	int count = 0;

	object = bpf_object__open(path);
	require(object != NULL, path);

	const int status = shared ? perfgate_enabler_share(enabler, object, &error) : 0;

	require(!bpf_object__load(object), "load");
	bpf_object__for_each_program(program, object)
		require((links[count++] = bpf_program__attach(program)) != NULL, "attach");
	return status;
}

static int verdict(void)
{
	const int key = 0;
	long status = 1;

	bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &key, &status);
	return status;
}

static int move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return sched_setaffinity(0, sizeof(set), &set);
}

static void *storm(void *cpu)
{
	move_to(*(int *)cpu);
	for (int i = 0; i < number; i++) {
		syscall(SYS_getppid);
		syscall(SYS_getsid, 0);
	}
	return NULL;
}

static void *race(void *cpu)
{
	move_to(*(int *)cpu);
	for (int i = 0; i < 1000; i++)
		require(!perfgate_enabler_open(enabler, PERFGATE_ALL_CPUS, NULL) &&
				!perfgate_enabler_close(enabler, PERFGATE_ALL_CPUS, NULL),
			"race");
	return NULL;
}

static int on_two_cpus(void *(*function)(void *))
{
	int cpus[] = {0, 1};
	pthread_t threads[2];

	for (int i = 0; i < 2; i++)
		require(!pthread_create(&threads[i], NULL, function, &cpus[i]), "thread");
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

static long time_run(void)
{
	long count = 0;

	require(read(event, &count, sizeof(count)) == sizeof(count), "read");
	return count;
}

/* A starved guest's clock runs on while it gets no ticks, so an ungated twin counts them. */
static void spin_through_ticks(unsigned long ticks)
{
	const struct perf_event_attr clock = {
		.type = PERF_TYPE_SOFTWARE, .size = sizeof(clock), .sample_period = MS};
	const int twin = syscall(SYS_perf_event_open, &clock, 0, -1, -1, 0);
	struct perf_event_mmap_page *samples =
		mmap(NULL, RING_SIZE, PROT_READ, MAP_SHARED, twin, 0);

	require(samples != MAP_FAILED, "the twin event");
	while (__atomic_load_n(&samples->data_head, __ATOMIC_ACQUIRE) / 8 < ticks)
		burn(40000);
	munmap(samples, RING_SIZE);
	close(twin);
}

static int measure(void)
{
	const long head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
	const long ran = time_run();

	spin_through_ticks(20);
	log_event("spin", "'samples': %ld, 'ran_ns': %ld",
		  ((long)__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) - head) / 8,
		  time_run() - ran);
	return 0;
}

static int saturate(void)
{
	for (long i = 0; i < 1100000; i++)
		perfgate_enabler_open(enabler, PERFGATE_ALL_CPUS, NULL);
	return perfgate_enabler_depth(enabler, PERFGATE_ALL_CPUS);
}

#define STEP(name, action)                                                                         \
	if (!strcmp(step, name))                                                                   \
	return (action)

static int run(const char *step, const char *argument)
{
	const struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
					      .inherit = !strcmp(step, "inherited")};
	const struct perf_event_attr cycles = {.type = PERF_TYPE_HARDWARE,
					       .config = PERF_COUNT_HW_CPU_CYCLES};
	const struct perf_event_attr tracepoint = {.type = PERF_TYPE_TRACEPOINT, .config = number};

	STEP("new", new_enabler(argument));
	STEP("free", (perfgate_enabler_free(enabler), enabler = NULL, 0));
	STEP("event", open_event(clock, number));
	STEP("cycles", open_event(cycles, number));
	STEP("inherited", open_event(clock, number));
	STEP("tracepoint", open_event(tracepoint, -1));
	STEP("file", (event = open("/dev/null", O_RDONLY)) < 0);
	STEP("drop", munmap(ring, RING_SIZE) || close(event));
	STEP("enable", ioctl(event, PERF_EVENT_IOC_ENABLE, 0));
	STEP("bind", perfgate_set_enabler(enabler, event, number, &error));
	STEP("open", perfgate_enabler_open(enabler, number, &error));
	STEP("close", perfgate_enabler_close(enabler, number, &error));
	STEP("depth", perfgate_enabler_depth(enabler, number));
	STEP("saturate", saturate());
	STEP("load", load(argument, false));
	STEP("share", load(argument, true));
	STEP("reshare", perfgate_enabler_share(enabler, object, &error));
	STEP("verdict", verdict());
	STEP("getppid", syscall(SYS_getppid) < 0);
	STEP("getsid", syscall(SYS_getsid, 0) < 0);
	STEP("cpu", move_to(number));
	STEP("go", (wait_for_go(), 0));
	STEP("storm", (wait_for_go(), on_two_cpus(storm)));
	STEP("race", on_two_cpus(race));
	STEP("spin", measure());
	errno = EINVAL;
	require(false, step);
	return 0;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		char *argument = argv[i];
		const char *step = strsep(&argument, ":");

		number = argument ? strtol(argument, NULL, 10) : PERFGATE_ALL_CPUS;
		error.message[0] = 0;

		const int status = run(step, argument ?: "");

		/* The log turns apostrophes into quotes. */
		for (char *mark; (mark = strchr(error.message, '\''));)
			*mark = '`';
		log_event("step", "'step': '%s', 'status': %d, 'message': '%s'", step, status,
			  error.message);
	}
	for (int i = 0; i < MAX_LINKS; i++)
		bpf_link__destroy(links[i]);
	bpf_object__close(object);
	perfgate_enabler_free(enabler);
	return 0;
}
