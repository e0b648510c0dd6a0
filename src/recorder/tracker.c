#include "recorder/tracker.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "os/cpus.h"
#include "os/limits.h"
#include "stream/decode.h"
#include "stream/drain.h"
#include "symbol/names/kernel_programs.h"

/* After a fork or an exec in a target, the rings are read at pauses that double from this. */
#define FIRST_PAUSE_NS NS_PER_MS

struct tracker {
	struct tracker_spec spec;
	struct loop *loop;
	struct loop_client client;
	VEC(struct channel) channels; /* for each CPU: its records, and its wake-ups */
	struct drain drain;
	struct membership membership;
	uint64_t lost;

	int timer_fd;
	uint64_t pause_ns;
};

static struct subscription *subscription_of(struct subscriber *subscriber)
{
	return container_of(subscriber, struct subscription, subscriber);
}

static struct tracker *tracker_of(struct loop_client *client)
{
	return container_of(client, struct tracker, client);
}

static bool concerns_a_rule(const struct drain *drain, const struct tracking *tracking)
{
	return tracking->kind == TRACKING_KERNEL_CODE ||
	       membership_concerns(&container_of(drain, struct tracker, drain)->membership,
				   tracking);
}

/* Returns whether there are more than before. */
static bool count_losses(struct tracker *tracker)
{
	const uint64_t before = tracker->lost;

	tracker->lost = 0;
	vec_for_each(channel, &tracker->channels)
		if (channel->kind == CHANNEL_TRACKING)
			tracker->lost += channel_lost(channel);
	vec_for_each(subscriber, &tracker->membership.subscribers)
		subscription_of(*subscriber)->lost += tracker->lost - before;
	return tracker->lost != before;
}

static void keep_for_rule(struct subscriber *subscriber, const struct tracking *tracking)
{
	struct subscription *subscription = subscription_of(subscriber);

	subscription->must_scan |= tracking->kind == TRACKING_LOST;
	if (subscription->records.bytes < subscription->byte_limit) {
		record_list_add(&subscription->records, decode_tracking(tracking));
	} else {
		subscription->lost++;
		subscription->has_overflowed = true;
	}
}

static void hand_out(struct tracker *tracker, const struct tracking *tracking)
{
	if (tracking->kind == TRACKING_LOST)
		kernel_programs_note_gap(tracking->time);
	if (tracking->kind == TRACKING_KERNEL_CODE)
		kernel_programs_add(tracking);
	else
		membership_track(&tracker->membership, tracking);
}

/* Gives every subscriber its records up to now. Returns that time. */
static uint64_t tracker_drain(struct tracker *tracker)
{
	const uint64_t now = now_ns();
	struct record_list records = {0};

	drain_until(&tracker->drain, now, DRAIN_ALL, &records);
	for (struct record *record; (record = record_list_take(&records)); record_free(record)) {
		if (record->token)
			membership_arrive(&tracker->membership, record->token, &record->tracking);
		else
			hand_out(tracker, &record->tracking);
	}
	/* The kernel announces a loss only with the next record on that CPU. */
	if ((tracker->drain.saw_tracking_loss || tracker->drain.fullest > 0.5) &&
	    count_losses(tracker) && !tracker->drain.saw_tracking_loss)
		hand_out(tracker, &(struct tracking){.kind = TRACKING_LOST, .time = now});
	tracker->drain.saw_tracking_loss = false;
	tracker->drain.fullest = 0;
	return now;
}

static void drain_and_flush(struct loop_client *client)
{
	struct tracker *tracker = tracker_of(client);
	auto_with(pid_list_free) struct pid_list dead = {0};
	const uint64_t now = now_ns();

	membership_find_dead(&tracker->membership, &dead);
	tracker_drain(tracker);
	membership_forget(&tracker->membership, &dead, now);
	/* The sooner a new file is opened, the surer that it is still there. */
	vec_for_each(subscriber, &tracker->membership.subscribers)
		if (subscription_of(*subscriber)->records.first)
			drainer_wake(subscription_of(*subscriber)->drainer);
}

static bool was_woken_by_a_rule(struct tracker *tracker)
{
	bool woken = false;

	vec_for_each(channel, &tracker->channels) {
		const uint64_t before = channel->ring.head;

		if (channel->kind == CHANNEL_SIGNAL)
			ring_refresh(&channel->ring);
		woken |= channel->ring.head != before;
	}
	return woken;
}

/* A new program maps its libraries next, and no wake-up comes for those. */
static void look_again_soon(struct tracker *tracker)
{
	if (was_woken_by_a_rule(tracker))
		tracker->pause_ns = FIRST_PAUSE_NS;
	else
		tracker->pause_ns =
			2 * tracker->pause_ns < LOOP_TICK_NS ? 2 * tracker->pause_ns : 0;
	timerfd_settime(tracker->timer_fd, 0,
			&(struct itimerspec){.it_value = timespec_of(tracker->pause_ns)}, NULL);
}

static void ready(struct loop_client *client)
{
	look_again_soon(tracker_of(client));
	drain_and_flush(client);
}

/* A descriptor that a BPF map still holds would stay in the loop's set. */
static void watch(struct tracker *tracker, bool watched)
{
	struct waker *waker = loop_own_waker(tracker->loop);

	vec_for_each(channel, &tracker->channels)
		waker_watch(waker, channel->fd, watched);
	waker_watch(waker, tracker->timer_fd, watched);
}

static void tracker_free(struct tracker *tracker)
{
	vec_for_each(channel, &tracker->channels)
		channel_close(channel);
	vec_free(&tracker->channels);
	cleanup_fd(&tracker->timer_fd);
	drain_free(&tracker->drain);
	membership_free(&tracker->membership);
	free(tracker);
}

static int add_channel(struct tracker *tracker, const struct channel_spec *spec, int cpu,
		       struct error *error)
{
	struct channel channel;
	const int status = channel_open(spec, cpu, &channel, error);

	if (status)
		channel_close(&channel);
	else
		vec_push(&tracker->channels, channel);
	/* The CPU has just gone offline, and the loop is about to notice. */
	return status == -ENODEV ? 0 : status;
}

static int open_descriptors(struct tracker *tracker, size_t ring_size, struct error *error)
{
	const struct channel_spec records = {
		.kind = CHANNEL_TRACKING,
		.size = ring_size,
		.data_mappings = tracker->spec.data_mappings,
	};
	const struct channel_spec wakeups = {.kind = CHANNEL_SIGNAL, .size = getpagesize()};
	auto_with(cpu_list_free) struct cpu_list online = {0};
	int status = cpus_online(&online, error);

	if (status)
		return status;
	if ((tracker->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0)
		return error_with_remedy(error, -errno, "cannot make a timer");
	vec_for_each(cpu, &online.cpus) {
		if (!status)
			status = add_channel(tracker, &records, *cpu, error);
		if (!status)
			status = add_channel(tracker, &wakeups, *cpu, error);
	}
	return status;
}

static int tracker_open(struct loop *loop, struct tracker_spec spec, size_t ring_size,
			struct tracker **out, struct error *error)
{
	struct tracker *tracker = xmalloc(sizeof(*tracker));

	*tracker = (struct tracker){
		.spec = spec,
		.loop = loop,
		.client = {.ready = ready, .tick = drain_and_flush},
		.drain.wants = concerns_a_rule,
		.timer_fd = -1,
	};

	const int status = open_descriptors(tracker, ring_size, error);

	if (status) {
		tracker_free(tracker);
		return status;
	}
	vec_for_each(channel, &tracker->channels)
		if (channel->kind == CHANNEL_TRACKING)
			vec_push(
				&tracker->drain.sources,
				(struct drain_source){&channel->ring, channel->kind, channel->cpu});
	*out = tracker;
	return 0;
}

static struct tracker *find(const struct loop *loop, struct tracker_spec spec)
{
	for (struct loop_client *client = loop_clients(loop); client; client = client->next)
		if (client->ready == ready &&
		    tracker_of(client)->spec.data_mappings == spec.data_mappings &&
		    tracker_of(client)->spec.cpu_changes == spec.cpu_changes)
			return tracker_of(client);
	return NULL;
}

/* Joins the tracker for SPEC. If there is none, *SPARE, which may be NULL, becomes that. */
static void join(struct loop *loop, struct tracker_spec spec, struct tracker **spare,
		 struct subscription *subscription)
{
	loop_lock(loop);

	struct tracker *tracker = find(loop, spec);

	if (!tracker && (tracker = take(*spare))) {
		kernel_programs_note_gap(now_ns());
		loop_add(loop, &tracker->client);
		watch(tracker, true);
	}
	if (tracker) {
		/* What was written or lost until now is not this rule's concern. */
		tracker_drain(tracker);
		subscription->subscriber =
			(struct subscriber){.target = subscription->target, .tell = keep_for_rule};
		membership_add(&tracker->membership, &subscription->subscriber);
	}
	subscription->tracker = tracker;
	loop_unlock(loop);
}

static int join_or_open(struct loop *loop, struct tracker_spec spec, size_t ring_size,
			struct subscription *subscription, struct error *error)
{
	struct tracker *spare = NULL;
	int status;

	join(loop, spec, &spare, subscription);
	if (subscription->tracker)
		return 0;
	while ((status = tracker_open(loop, spec, ring_size, &spare, error)) == -ENOBUFS &&
	       ring_size > (size_t)getpagesize())
		ring_size /= 2;
	/* Another rule may have opened one meanwhile. */
	join(loop, spec, &spare, subscription);
	if (spare)
		tracker_free(spare);
	return subscription->tracker ? 0 : status;
}

static void scan(struct subscription *subscription)
{
	struct tracker *tracker = subscription->tracker;
	auto_with(pid_list_free) struct pid_list present = {0};
	const uint64_t now = now_ns();

	if (subscription->target->kind == TARGET_ALL)
		return;
	target_list(subscription->target, &present);
	loop_lock(tracker->loop);
	tracker_drain(tracker);
	membership_reset(&tracker->membership, &subscription->subscriber, &present, now);
	loop_unlock(tracker->loop);
}

int tracker_subscribe(struct loop *loop, struct tracker_spec spec, size_t ring_size,
		      struct gate *gate, struct subscription *subscription, struct error *error)
{
	int status = join_or_open(loop, spec, ring_size, subscription, error);

	if (status)
		return status;

	const struct tracker *tracker = subscription->tracker;

	status = gate_announce_arrivals(gate, subscription->subscriber.id, tracker->channels.items,
					tracker->channels.count, error);
	if (status)
		tracker_unsubscribe(subscription);
	else
		scan(subscription);
	return status;
}

void tracker_unsubscribe(struct subscription *subscription)
{
	struct tracker *tracker = take(subscription->tracker);

	if (!tracker)
		return;
	loop_lock(tracker->loop);
	membership_remove(&tracker->membership, &subscription->subscriber);

	const bool was_last = !tracker->membership.subscribers.count;

	if (was_last) {
		watch(tracker, false);
		loop_remove(tracker->loop, &tracker->client);
	}
	loop_unlock(tracker->loop);
	record_list_free(&subscription->records);
	if (was_last)
		tracker_free(tracker);
}

uint64_t tracker_take(struct subscription *subscription, struct record_list *out)
{
	struct tracker *tracker = subscription->tracker;

	loop_lock(tracker->loop);

	const uint64_t now = tracker_drain(tracker);
	const bool must_scan = subscription->must_scan;

	record_list_join(out, &subscription->records);
	if (subscription->has_overflowed)
		record_list_add(out, decode_tracking(&(struct tracking){.kind = TRACKING_LOST,
									.time = now}));
	subscription->has_overflowed = subscription->must_scan = false;
	loop_unlock(tracker->loop);
	if (must_scan)
		scan(subscription);
	return now;
}
