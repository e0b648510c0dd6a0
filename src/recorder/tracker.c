#include "recorder/tracker.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "os/limits.h"
#include "stream/drain.h"

/* After a fork or an exec in a target, the rings are read at pauses that double from this. */
#define FIRST_PAUSE_NS NS_PER_MS

/* Rules share a tracker if they agree on these. */
struct tracker_spec {
	/* Only a target's forks and execs wake the loop: a rule's BPF program rings for them. */
	bool has_bells;
	bool data_mappings;
	uint64_t cpu_changes;
};

struct tracked_cpu {
	int cpu;
	struct channel records;
	struct channel bell; /* with bells */
};

struct tracker {
	struct tracker_spec spec;
	struct loop *loop;
	struct loop_client client;
	VEC(struct tracked_cpu) cpus;
	struct drain drain;
	struct membership membership;
	uint64_t lost;

	int timer_fd; /* with bells */
	uint64_t pause_ns;
};

static struct subscription *subscription_of(struct subscriber *subscriber)
{
	return container_of(subscriber, struct subscription, subscriber);
}

/* Returns whether there are more than before. */
static bool count_losses(struct tracker *tracker)
{
	const uint64_t before = tracker->lost;

	tracker->lost = 0;
	vec_for_each(cpu, &tracker->cpus)
		tracker->lost += channel_lost(&cpu->records);
	vec_for_each(subscriber, &tracker->membership.subscribers)
		subscription_of(*subscriber)->lost += tracker->lost - before;
	return tracker->lost != before;
}

uint64_t tracker_drain(struct tracker *tracker)
{
	const uint64_t now = now_ns();
	struct record_list records = {0};

	drain_until(&tracker->drain, now, DRAIN_ALL, &records);
	for (struct record *record; (record = record_list_take(&records)); record_free(record)) {
		if (record->token)
			membership_arrive(&tracker->membership, record->token, &record->tracking);
		else
			membership_track(&tracker->membership, &record->tracking);
	}
	/* The kernel announces a loss only with the next record on that CPU. */
	if ((tracker->drain.saw_tracking_loss || tracker->drain.fullest > 0.5) &&
	    count_losses(tracker) && !tracker->drain.saw_tracking_loss)
		membership_track(&tracker->membership,
				 &(struct tracking){.kind = TRACKING_LOST, .time = now});
	tracker->drain.saw_tracking_loss = false;
	tracker->drain.fullest = 0;
	return now;
}

static struct tracker *tracker_of(struct loop_client *client)
{
	return container_of(client, struct tracker, client);
}

static void drain_and_flush(struct loop_client *client)
{
	struct tracker *tracker = tracker_of(client);
	auto_with(pid_list_free) struct pid_list dead = {0};
	const uint64_t now = now_ns();

	membership_find_dead(&tracker->membership, &dead);
	tracker_drain(tracker);
	membership_forget(&tracker->membership, &dead, now);
	vec_for_each(subscriber, &tracker->membership.subscribers)
		subscription_of(*subscriber)->flush(subscription_of(*subscriber));
}

static bool bell_has_rung(struct tracker *tracker)
{
	bool rung = false;

	vec_for_each(cpu, &tracker->cpus) {
		const uint64_t before = cpu->bell.ring.head;

		ring_refresh(&cpu->bell.ring);
		rung |= cpu->bell.ring.head != before;
	}
	return rung;
}

/* A new program maps its libraries next, and no bell rings for those. */
static void look_again_soon(struct tracker *tracker)
{
	if (bell_has_rung(tracker))
		tracker->pause_ns = FIRST_PAUSE_NS;
	else
		tracker->pause_ns =
			2 * tracker->pause_ns < LOOP_TICK_NS ? 2 * tracker->pause_ns : 0;
	timerfd_settime(tracker->timer_fd, 0,
			&(struct itimerspec){.it_value = timespec_of(tracker->pause_ns)}, NULL);
}

static void ready(struct loop_client *client)
{
	if (tracker_of(client)->spec.has_bells)
		look_again_soon(tracker_of(client));
	drain_and_flush(client);
}

/* A descriptor that a BPF map still holds would stay in the loop's set. */
static void watch(struct tracker *tracker, bool watched)
{
	vec_for_each(cpu, &tracker->cpus) {
		loop_watch(tracker->loop, &tracker->client, cpu->records.fd, watched);
		if (cpu->bell.fd >= 0)
			loop_watch(tracker->loop, &tracker->client, cpu->bell.fd, watched);
	}
	if (tracker->timer_fd >= 0)
		loop_watch(tracker->loop, &tracker->client, tracker->timer_fd, watched);
}

static void close_cpu(struct tracked_cpu *cpu)
{
	channel_close(&cpu->records);
	channel_close(&cpu->bell);
}

static void tracker_free(struct tracker *tracker)
{
	vec_for_each(cpu, &tracker->cpus)
		close_cpu(cpu);
	vec_free(&tracker->cpus);
	cleanup_fd(&tracker->timer_fd);
	drain_free(&tracker->drain);
	membership_free(&tracker->membership);
	free(tracker);
}

static int add_cpu(struct tracker *tracker, int number, size_t size, struct error *error)
{
	const struct channel_spec records = {
		.kind = CHANNEL_TRACKING,
		.size = size,
		.data_mappings = tracker->spec.data_mappings,
	};
	const struct channel_spec bell = {.kind = CHANNEL_SIGNAL, .size = getpagesize()};
	struct tracked_cpu cpu = {.cpu = number, .records.fd = -1, .bell.fd = -1};
	int status = channel_open(&records, number, &cpu.records, error);

	if (!status && tracker->spec.has_bells)
		status = channel_open(&bell, number, &cpu.bell, error);
	if (status)
		close_cpu(&cpu);
	else
		vec_push(&tracker->cpus, cpu);
	/* It has just gone offline, and the loop is about to notice. */
	return status == -ENODEV ? 0 : status;
}

static int tracker_open(struct loop *loop, struct tracker_spec spec, const struct lanes *lanes,
			size_t size, struct tracker **out, struct error *error)
{
	struct tracker *tracker = xmalloc(sizeof(*tracker));
	int status = 0;

	*tracker = (struct tracker){
		.spec = spec,
		.loop = loop,
		.client = {.ready = ready, .tick = drain_and_flush},
		.timer_fd = -1,
	};
	if (spec.has_bells &&
	    (tracker->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
		status = error_with_remedy(error, -errno, "cannot make a timer");
	vec_for_each(lane, &lanes->all)
		status = status ?: add_cpu(tracker, lane->cpu, size, error);
	if (status) {
		tracker_free(tracker);
		return status;
	}
	vec_for_each(cpu, &tracker->cpus)
		vec_push(&tracker->drain.sources,
			 (struct drain_source){&cpu->records.ring, CHANNEL_TRACKING, cpu->cpu});
	loop_add(loop, &tracker->client);
	watch(tracker, true);
	*out = tracker;
	return 0;
}

static int find_or_open(struct loop *loop, const struct gate *gate, uint64_t cpu_changes,
			struct tracker **out, struct error *error)
{
	const struct lanes_spec *lanes = &gate->lanes_spec;
	const struct tracker_spec spec = {lanes->lean || lanes->prompt_tracking,
					  gate->settings.rule->data, cpu_changes};

	for (struct loop_client *client = loop_clients(loop); client; client = client->next) {
		if (client->ready != ready)
			continue;
		*out = tracker_of(client);
		if ((*out)->spec.has_bells == spec.has_bells &&
		    (*out)->spec.data_mappings == spec.data_mappings &&
		    (*out)->spec.cpu_changes == spec.cpu_changes)
			return 0;
	}

	/* The daemon's rings of samples are a quarter the size, but this one serves every rule. */
	size_t size = gate->lanes.ring_size / (lanes->lean ? 4 : 16);
	int status;

	while ((status = tracker_open(loop, spec, &gate->lanes, size, out, error)) == -ENOBUFS &&
	       size > (size_t)getpagesize())
		size /= 2;
	return status;
}

/* Has the rule's programs announce arrivals. */
static int connect_programs(const struct subscription *subscription, const struct gate *gate,
			    struct error *error)
{
	const struct object *object = subscription->object;
	const struct bpf_map *map = object->bpf->maps.pg_tracker;
	const bool has_bells = subscription->tracker->spec.has_bells;
	struct stat cgroup = {0};
	int status = 0;

	if (gate->target.kind == TARGET_CGROUP && fstat(gate->target.cgroup_fd, &cgroup))
		return error_errno(error, "cannot identify the cgroup");
	object->bpf->bss->tracking = (struct pg_tracking){
		.rule = subscription->subscriber.id,
		.wakes_tracker = has_bells && gate->lanes_spec.prompt_tracking,
		.cgroup_id = cgroup.st_ino,
	};
	vec_for_each(cpu, &subscription->tracker->cpus) {
		status = status ?: event_array_store(map, cpu->cpu, cpu->records.fd, error);
		if (!status && has_bells)
			status = event_array_store(map, object->cpu_count + cpu->cpu, cpu->bell.fd,
						   error);
	}
	return status;
}

int tracker_subscribe(struct loop *loop, const struct gate *gate, uint64_t cpu_changes,
		      struct subscription *subscription, struct error *error)
{
	struct tracker *tracker;
	int status = find_or_open(loop, gate, cpu_changes, &tracker, error);

	if (status)
		return status;
	/* What was written or lost until now is not this rule's concern. */
	tracker_drain(tracker);
	subscription->tracker = tracker;
	subscription->object = &gate->object;
	membership_add(&tracker->membership, &subscription->subscriber);
	status = connect_programs(subscription, gate, error);
	if (status)
		tracker_unsubscribe(subscription);
	else
		membership_scan(&tracker->membership, &subscription->subscriber, now_ns());
	return status;
}

void tracker_unsubscribe(struct subscription *subscription)
{
	struct tracker *tracker = take(subscription->tracker);
	const struct object *object = subscription->object;

	if (!tracker)
		return;
	vec_for_each(cpu, &tracker->cpus)
		event_array_remove(object->bpf->maps.pg_tracker, object, cpu->cpu);
	membership_remove(&tracker->membership, &subscription->subscriber);
	if (tracker->membership.subscribers.count)
		return;
	watch(tracker, false);
	loop_remove(tracker->loop, &tracker->client);
	tracker_free(tracker);
}
