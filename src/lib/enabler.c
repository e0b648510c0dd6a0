/* libperfgate's enabler: its switches, and the events that follow them. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <perfgate/gate_abi.h>
#include <perfgate/perfgate.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/filter.h"

/* A copy of the descriptor would keep the event alive after its owner has closed it. */
struct bound_event {
	struct bound_event *next;
	__u64 id; /* tells whether FD is still this event */
	int fd;
	int cpu;
	bool running;
};

struct shared_array {
	int fd;
	void *values;
	size_t size;
};

struct perfgate_enabler {
	int cpu_count;
	int filter_fd;
	struct shared_array switches;
	struct shared_array queues;

	pthread_mutex_t lock;
	struct bound_event *events;
	bool keep_running;
};

static int fail(struct perfgate_error *error, int code, const char *message)
{
	if (error)
		snprintf(error->message, sizeof(error->message), "%s", message);
	return code;
}

static int fail_in_kernel(struct perfgate_error *error, int code, const char *action)
{
	char buffer[64];

	if (error)
		snprintf(error->message, sizeof(error->message), "cannot %s: %s%s", action,
			 strerror_r(-code, buffer, sizeof(buffer)),
			 code == -EPERM ? "; run as root, or with CAP_BPF and CAP_PERFMON" : "");
	return code;
}

static int refuse_cpu(struct perfgate_error *error)
{
	return fail(error, -EINVAL, "there is no such CPU; give its number, or PERFGATE_ALL_CPUS");
}

const char *perfgate_version(void)
{
	return PERFGATE_VERSION;
}

static int array_create(struct shared_array *array, const char *name, size_t value_size, int count)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);

	array->fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32), value_size, count,
				   &options);
	if (array->fd < 0)
		return array->fd;
	array->size = value_size * count;

	void *values = mmap(NULL, array->size, PROT_READ | PROT_WRITE, MAP_SHARED, array->fd, 0);

	if (values == MAP_FAILED)
		return -errno;
	array->values = values;
	return 0;
}

static void array_destroy(const struct shared_array *array)
{
	if (array->values)
		munmap(array->values, array->size);
	if (array->fd >= 0)
		close(array->fd);
}

static void destroy(struct perfgate_enabler *enabler)
{
	array_destroy(&enabler->switches);
	array_destroy(&enabler->queues);
	if (enabler->filter_fd >= 0)
		close(enabler->filter_fd);
	pthread_mutex_destroy(&enabler->lock);
	free(enabler);
}

static void set_owner(const struct perfgate_enabler *enabler, enum perfgate_owner owner)
{
	struct perfgate_queue *queues = enabler->queues.values;

	for (int cpu = 0; cpu < enabler->cpu_count; cpu++)
		__atomic_store_n(&queues[cpu].owner, owner, __ATOMIC_SEQ_CST);
}

static int create_in_kernel(struct perfgate_enabler *enabler)
{
	const int cpu_count = enabler->cpu_count = libbpf_num_possible_cpus();

	if (cpu_count < 0)
		return cpu_count;

	int status = array_create(&enabler->switches, "pg_switches_v1",
				  sizeof(struct perfgate_switch), cpu_count + 1);

	if (!status)
		status = array_create(&enabler->queues, "pg_mailbox_v1",
				      sizeof(struct perfgate_queue), cpu_count);
	if (status)
		return status;
	set_owner(enabler, PERFGATE_OWNER_SWITCHES);
	enabler->filter_fd = perfgate__load_filter(enabler->switches.fd);
	return enabler->filter_fd < 0 ? enabler->filter_fd : 0;
}

static int read_options(const struct perfgate_options *given, struct perfgate_options *known,
			struct perfgate_error *error)
{
	if (!given)
		return 0;
	if (given->size < sizeof(given->size))
		return fail(error, -EINVAL, "set the options' size to sizeof(the options)");
	for (size_t i = sizeof(*known); i < given->size; i++)
		if (((const char *)given)[i])
			return fail(error, -E2BIG,
				    "an option is set that needs a newer libperfgate");
	memcpy(known, given, given->size < sizeof(*known) ? given->size : sizeof(*known));
	return 0;
}

int perfgate_enabler_new(const struct perfgate_options *options, struct perfgate_enabler **enabler,
			 struct perfgate_error *error)
{
	struct perfgate_options known = {0};
	int status = read_options(options, &known, error);

	*enabler = NULL;
	if (status)
		return status;

	struct perfgate_enabler *made = malloc(sizeof(*made));

	if (!made)
		return fail(error, -ENOMEM, "out of memory");
	*made = (struct perfgate_enabler){
		.filter_fd = -1,
		.switches.fd = -1,
		.queues.fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.keep_running = known.keep_running,
	};
	status = create_in_kernel(made);
	if (status) {
		destroy(made);
		return fail_in_kernel(error, status, "create the enabler");
	}
	*enabler = made;
	return 0;
}

static __u64 *state_of(const struct perfgate_enabler *enabler, int cpu)
{
	struct perfgate_switch *switches = enabler->switches.values;

	return cpu >= PERFGATE_ALL_CPUS && cpu < enabler->cpu_count ? &switches[cpu + 1].state
								    : NULL;
}

int perfgate_enabler_depth(const struct perfgate_enabler *enabler, int cpu)
{
	const __u64 *state = state_of(enabler, cpu);

	return state ? (int)(__atomic_load_n(state, __ATOMIC_RELAXED) & PERFGATE_MAX_DEPTH)
		     : -EINVAL;
}

static bool is_any_on(const struct perfgate_enabler *enabler)
{
	for (int cpu = PERFGATE_ALL_CPUS; cpu < enabler->cpu_count; cpu++)
		if (perfgate_enabler_depth(enabler, cpu))
			return true;
	return false;
}

static bool is_still_open(const struct bound_event *event)
{
	__u64 id = 0;

	return !ioctl(event->fd, PERF_EVENT_IOC_ID, &id) && id == event->id;
}

static void forget(struct bound_event **link)
{
	struct bound_event *event = *link;

	*link = event->next;
	free(event);
}

/* Stops the events that no switch admits, to save their interrupts, and starts the others. */
static int pace_events(struct perfgate_enabler *enabler, struct perfgate_error *error)
{
	const bool all =
		enabler->keep_running || perfgate_enabler_depth(enabler, PERFGATE_ALL_CPUS);
	const bool any = all || is_any_on(enabler);
	int status = 0;

	for (struct bound_event **link = &enabler->events, *event; (event = *link);) {
		const bool wanted = event->cpu == PERFGATE_ALL_CPUS
					    ? any
					    : all || perfgate_enabler_depth(enabler, event->cpu);

		if (wanted != event->running && !is_still_open(event)) {
			forget(link);
			continue;
		}
		if (wanted != event->running &&
		    ioctl(event->fd, wanted ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
			status = fail_in_kernel(error, -errno, "start or stop an event");
		else
			event->running = wanted;
		link = &event->next;
	}
	return status;
}

static int flip(struct perfgate_enabler *enabler, int cpu, bool on, struct perfgate_error *error)
{
	__u64 *state = state_of(enabler, cpu);

	if (!state)
		return refuse_cpu(error);
	pthread_mutex_lock(&enabler->lock);

	/* BPF programs do not take the lock. */
	__u64 before = __atomic_load_n(state, __ATOMIC_RELAXED);

	while (!__atomic_compare_exchange_n(state, &before, perfgate_switch_step(before, on), true,
					    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
		continue;

	const bool turned = (before & PERFGATE_MAX_DEPTH) == (on ? 0 : 1);
	const int status = turned ? pace_events(enabler, error) : 0;

	pthread_mutex_unlock(&enabler->lock);
	return status;
}

int perfgate_enabler_open(struct perfgate_enabler *enabler, int cpu, struct perfgate_error *error)
{
	return flip(enabler, cpu, true, error);
}

int perfgate_enabler_close(struct perfgate_enabler *enabler, int cpu, struct perfgate_error *error)
{
	return flip(enabler, cpu, false, error);
}

/* An event's attributes cannot be read back, but a perf event array refuses the inherited ones. */
static int vet_event(int fd, struct perfgate_error *error)
{
	const __u32 key = 0;
	const int array = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "pg_lib_trial", sizeof(key),
					 sizeof(fd), 1, NULL);

	if (array < 0)
		return fail_in_kernel(error, array, "examine the event");

	const int status = bpf_map_update_elem(array, &key, &fd, BPF_ANY);

	close(array);
	if (status == -EOPNOTSUPP)
		return fail(error, status,
			    "an inherited event cannot be gated, since its children's copies would "
			    "escape; open one event for each CPU, on a cgroup");
	if (status == -EBADF)
		return fail(error, status, "the descriptor is not from perf_event_open()");
	return status ? fail_in_kernel(error, status, "examine the event") : 0;
}

/* Not through a link, whose end would leave the event ungated: this lasts as long as the event. */
static int attach_filter(const struct perfgate_enabler *enabler, struct bound_event *event,
			 struct perfgate_error *error)
{
	if (!ioctl(event->fd, PERF_EVENT_IOC_ID, &event->id) &&
	    !ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, enabler->filter_fd) &&
	    !ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0))
		return 0;
	if (errno == EEXIST)
		return fail(error, -EEXIST, "the event has an enabler or a BPF program already");
	if (errno == EINVAL)
		return fail(error, -EOPNOTSUPP,
			    "a tracepoint, kprobe or uprobe event cannot be gated, "
			    "since its filter would act on every tracer; "
			    "bind a clock, software or hardware event");
	return fail_in_kernel(error, -errno, "bind the event");
}

static void forget_closed_events(struct perfgate_enabler *enabler)
{
	for (struct bound_event **link = &enabler->events; *link;) {
		if (is_still_open(*link))
			link = &(*link)->next;
		else
			forget(link);
	}
}

int perfgate_set_enabler(struct perfgate_enabler *enabler, int event_fd, int cpu,
			 struct perfgate_error *error)
{
	if (!state_of(enabler, cpu))
		return refuse_cpu(error);

	struct bound_event *event = malloc(sizeof(*event));

	if (!event)
		return fail(error, -ENOMEM, "out of memory");
	*event = (struct bound_event){.fd = event_fd, .cpu = cpu};

	int status = vet_event(event_fd, error) ?: attach_filter(enabler, event, error);

	if (status) {
		free(event);
		return status;
	}
	pthread_mutex_lock(&enabler->lock);
	forget_closed_events(enabler);
	event->next = enabler->events;
	enabler->events = event;
	status = pace_events(enabler, error);
	pthread_mutex_unlock(&enabler->lock);
	return status;
}

int perfgate_enabler_share(struct perfgate_enabler *enabler, struct bpf_object *object,
			   struct perfgate_error *error)
{
	struct bpf_map *switches = bpf_object__find_map_by_name(object, "pg_switches_v1");
	struct bpf_map *queues = bpf_object__find_map_by_name(object, "pg_mailbox_v1");

	if (!switches || !queues)
		return fail(error, -ENOEXEC, "the object does not include <perfgate/gate.bpf.h>");
	/* It changes nothing, and fails only once the object is loaded. */
	if (bpf_map__set_autocreate(switches, true))
		return fail(error, -EBUSY, "the object is loaded already; share it before that");

	int status = bpf_map__reuse_fd(switches, enabler->switches.fd)
			     ?: bpf_map__reuse_fd(queues, enabler->queues.fd);

	if (status)
		return fail_in_kernel(error, status, "give the enabler's maps to the object");
	pthread_mutex_lock(&enabler->lock);
	enabler->keep_running = true;
	status = pace_events(enabler, error);
	pthread_mutex_unlock(&enabler->lock);
	return status;
}

void perfgate_enabler_free(struct perfgate_enabler *enabler)
{
	if (!enabler)
		return;
	set_owner(enabler, PERFGATE_OWNER_AWAY);
	for (int cpu = PERFGATE_ALL_CPUS; cpu < enabler->cpu_count; cpu++)
		__atomic_store_n(state_of(enabler, cpu), 0, __ATOMIC_SEQ_CST);
	while (enabler->events) {
		if (is_still_open(enabler->events))
			ioctl(enabler->events->fd, PERF_EVENT_IOC_DISABLE, 0);
		forget(&enabler->events);
	}
	destroy(enabler);
}
