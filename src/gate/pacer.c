#include "gate/pacer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "os/clock.h"
#include "os/limits.h"
#include "gate/pacing.h"

/* Each interrupts its CPU and waits for it, so on a large machine the demand changes meanwhile. */
#define SWITCHES_PER_LOOK 16

struct paced_cpu {
	const struct cpu_events *events;
	struct pg_cpu *state;
	struct pacing pacing;
	bool uses_reserve;
};

struct pacer_thread {
	const struct gate_object *object;
	const struct pg_config *config;
	VEC(struct paced_cpu) cpus;
	uint64_t *slot_from; /* by CPU number */
	uint64_t held_until; /* every clock stays on until then */
	int epoll_fd;
	int wakeup_fd;
	bool resting;
	bool stopping;
	bool has_thread;
	pthread_t thread;
};

static bool timer_is_stalled(const struct paced_cpu *cpu, uint64_t now)
{
	return READ_ONCE(cpu->state->timer_owed_from) < now - PG_TIMER_STALLED_NS;
}

static bool is_followed(const struct pacer_thread *pacer, const struct paced_cpu *cpu)
{
	return READ_ONCE(cpu->state->follows) && READ_ONCE(pacer->object->shared->following.on);
}

/* Returns when the open wide windows want every CPU, and notes those that want only one. */
static uint64_t read_slots(const struct pacer_thread *pacer, uint64_t now)
{
	const struct pg_config *config = pacer->config;
	const bool timer_serves_cpus = config->pacer == PG_PACER_TIMER && !config->has_user_object;
	const uint32_t count = READ_ONCE(pacer->object->shared->slot_count);
	uint64_t everywhere = PG_NEVER;

	for (unsigned int cpu = 0; cpu < config->cpu_count; cpu++)
		pacer->slot_from[cpu] = PG_NEVER;
	for (struct pg_slot *slot = pacer->object->slots; slot < pacer->object->slots + count;
	     slot++) {
		const uint64_t from = __atomic_load_n(&slot->from, __ATOMIC_ACQUIRE);
		const uint32_t cpu = READ_ONCE(slot->cpu);

		if (READ_ONCE(slot->until) <= now)
			continue;
		if (READ_ONCE(slot->scope) != PG_SCOPE_CPU)
			everywhere = MIN(everywhere, from);
		else if (!timer_serves_cpus && cpu < config->cpu_count)
			pacer->slot_from[cpu] = MIN(pacer->slot_from[cpu], from);
	}
	return everywhere;
}

static struct demand demand_on(const struct pacer_thread *pacer, struct paced_cpu *cpu,
			       uint64_t everywhere, uint64_t now)
{
	struct demand demand = {
		MIN(everywhere, pacer->slot_from[cpu->events->cpu]),
		READ_ONCE(pacer->object->shared->wide_wanted_until),
	};
	const uint64_t left_at = READ_ONCE(cpu->state->wanted_until);

	if ((now < pacer->held_until || timer_is_stalled(cpu, now)) &&
	    READ_ONCE(pacer->object->shared->budget) == PG_BUDGET_OK)
		demand.from = 0;
	if (left_at > demand.wanted_until &&
	    (pacer->config->pacer == PG_PACER_IOCTL || pacer->config->has_user_object))
		demand.wanted_until = left_at;
	if (pacer->config->pacer == PG_PACER_IOCTL && now < READ_ONCE(cpu->state->want_until)) {
		const uint64_t from = READ_ONCE(cpu->state->want_from);

		demand.from = MIN(demand.from, from);
	}
	if (pacer->config->pacer == PG_PACER_IOCTL && is_followed(pacer, cpu))
		demand.from = MIN(
			demand.from,
			pg_followed_from(READ_ONCE(cpu->state->follows),
					 READ_ONCE(pacer->object->shared->following.newest_late_at),
					 now));
	return demand;
}

static void switch_clock(const struct pacer_thread *pacer, const struct paced_cpu *cpu)
{
	if (!cpu->pacing.on)
		WRITE_ONCE(pacer->object->shared->all_clocks_on, false);
	event_set_switch(&cpu->events->set, cpu->pacing.on);
	WRITE_ONCE(cpu->state->clock_since, cpu->pacing.on ? now_ns() : 0);
}

/* The timer is started again whenever it has lapsed: before 6.7 it can stray to another CPU. */
static void keep_ticking(const struct pacer_thread *pacer, struct paced_cpu *cpu)
{
	if (!cpu->pacing.on && !cpu->uses_reserve && !is_followed(pacer, cpu))
		return;

	/* By the time at which the look began, the last CPUs' timers would all seem to have lapsed.
	 */
	const uint64_t now = now_ns();
	const uint64_t soon = now + 3 * pacer->config->period_ns;
	const bool stalled = cpu->pacing.on && timer_is_stalled(cpu, now);
	/* Following has started on another CPU. */
	const bool must_join = pacer->config->pacer == PG_PACER_TIMER && is_followed(pacer, cpu) &&
			       READ_ONCE(cpu->state->timer_due) > soon;

	if (stalled != cpu->uses_reserve)
		event_set_switch_reserve(&cpu->events->set, stalled);
	if (must_join || (cpu->pacing.on && (READ_ONCE(cpu->state->timer_due) > soon ||
					     (stalled && !cpu->uses_reserve))))
		object_start_timer(pacer->object, cpu->events->cpu);
	cpu->uses_reserve = stalled;
}

/* Under the timer pacer, the timers watch for lateness. Returns when to do it again. */
static uint64_t review_lateness(const struct pacer_thread *pacer, uint64_t now)
{
	struct pg_following *following = &pacer->object->shared->following;

	if (pacer->config->pacer != PG_PACER_IOCTL)
		return PG_NEVER;
	if (now >= READ_ONCE(following->review_at) || READ_ONCE(following->on))
		object_review_lateness(pacer->object);
	return READ_ONCE(following->review_at);
}

/* Returns when to look again. */
static uint64_t look(struct pacer_thread *pacer)
{
	const uint64_t now = now_ns();
	const uint64_t everywhere = read_slots(pacer, now);
	uint64_t next = review_lateness(pacer, now);
	unsigned int switched[2] = {0}; /* off and on: neither waits for all of the other */
	bool all_on = true;

	vec_for_each(cpu, &pacer->cpus) {
		const bool was_on = cpu->pacing.on;
		struct pacing decided = cpu->pacing;
		const uint64_t again =
			pacing_decide(&decided, demand_on(pacer, cpu, everywhere, now), now);

		next = MIN(next, again);
		if (decided.on != was_on && switched[decided.on]++ >= SWITCHES_PER_LOOK)
			next = now;
		else
			cpu->pacing = decided;
		if (cpu->pacing.on != was_on)
			switch_clock(pacer, cpu);
		if (pacer->config->has_timer)
			keep_ticking(pacer, cpu);
		/* A window that opened meanwhile saw the clock on, and did not wake us. */
		if (was_on && !cpu->pacing.on)
			next = now;
		all_on &= cpu->pacing.on;
	}
	WRITE_ONCE(pacer->object->shared->all_clocks_on, all_on);
	return next;
}

/*
 * The thread has woken, and should have at DUE or at a wake-up since LOOKED_AT. Until FREE_AT it
 * was busy with that look, which holding the clocks on would only make longer.
 */
static void note_lateness(struct pacer_thread *pacer, uint64_t looked_at, uint64_t free_at,
			  uint64_t due)
{
	const uint64_t woken_at = READ_ONCE(pacer->object->shared->pacer_woken_at);

	if (woken_at >= looked_at)
		due = MIN(due, woken_at);
	/* With every clock on nothing was missed, and a hold must not renew itself. */
	if (pacer->config->pacer == PG_PACER_IOCTL &&
	    !READ_ONCE(pacer->object->shared->all_clocks_on))
		pacer->held_until = pacing_hold(pacer->held_until, MAX(due, free_at), now_ns());
}

static void *run(void *argument)
{
	struct pacer_thread *pacer = argument;
	__u64 *wakes_at = &pacer->object->shared->pacer_wakes_at;

	while (!READ_ONCE(pacer->stopping)) {
		struct epoll_event events[16];
		__u64 undisturbed = PG_NEVER;
		const uint64_t looked_at = now_ns();

		/* While we look, any window wakes us; afterwards, only one that cannot wait. */
		WRITE_ONCE(*wakes_at, undisturbed);

		const uint64_t next = look(pacer);
		const uint64_t now = now_ns();
		const struct timespec wait = timespec_of(next > now ? next - now : 0);

		if (__atomic_compare_exchange_n(wakes_at, &undisturbed, next, false,
						__ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
			epoll_pwait2(pacer->epoll_fd, events, ARRAY_SIZE(events),
				     next == PG_NEVER ? NULL : &wait, NULL);
		note_lateness(pacer, looked_at, now, next);
	}
	return NULL;
}

static bool watch(const struct pacer_thread *pacer, int fd)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLET};

	return !epoll_ctl(pacer->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int start_thread(struct pacer_thread *pacer, struct notifier *notifier)
{
	/* It runs for microseconds at a time, and a real-time target must not keep it waiting. */
	const struct sched_param priority = {.sched_priority = sched_get_priority_max(SCHED_FIFO)};

	pacer->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	pacer->wakeup_fd = eventfd(0, EFD_CLOEXEC);
	if (pacer->epoll_fd < 0 || pacer->wakeup_fd < 0 || !watch(pacer, pacer->wakeup_fd))
		return -errno;
	vec_for_each(cpu, &pacer->cpus)
		if (!watch(pacer, cpu->events->channels[OUTPUT_WAKEUP].fd))
			return -errno;

	const int status = -pthread_create(&pacer->thread, NULL, run, pacer);

	if (status)
		return status;
	pacer->has_thread = true;
	pthread_setname_np(pacer->thread, "pg-pacer");
	if (pthread_setschedparam(pacer->thread, SCHED_FIFO, &priority) &&
	    pacer->config->pacer == PG_PACER_IOCTL)
		notify(notifier, "the pacer cannot run in real time without CAP_SYS_NICE, so on a "
				 "busy machine more time is unsampled");
	return 0;
}

int pacer_start(const struct gate_object *object, const struct pg_config *config,
		const struct percpu_events *events, struct notifier *notifier,
		struct pacer_thread **out, struct error *error)
{
	struct pacer_thread *pacer = xmalloc(sizeof(*pacer));

	*pacer = (struct pacer_thread){
		.object = object,
		.config = config,
		.slot_from = xcalloc(object->cpu_count, sizeof(*pacer->slot_from)),
		.epoll_fd = -1,
		.wakeup_fd = -1,
	};
	vec_for_each(cpu, &events->cpus) {
		vec_push(&pacer->cpus,
			 (struct paced_cpu){.events = cpu, .state = &object->cpus[cpu->cpu]});
		WRITE_ONCE(object->cpus[cpu->cpu].has_events, true);
		if (config->pacer == PG_PACER_ALWAYS)
			event_set_switch(&cpu->set, true);
	}

	const int status = config->pacer == PG_PACER_ALWAYS ? 0 : start_thread(pacer, notifier);

	if (status) {
		pacer_stop(pacer);
		return error_with_remedy(error, status, "cannot start the pacer's thread");
	}
	*out = pacer;
	return 0;
}

void pacer_stop(struct pacer_thread *pacer)
{
	if (!pacer)
		return;
	if (pacer->has_thread) {
		WRITE_ONCE(pacer->stopping, true);
		eventfd_write(pacer->wakeup_fd, 1);
		pthread_join(pacer->thread, NULL);
	}
	vec_for_each(cpu, &pacer->cpus) {
		event_set_switch(&cpu->events->set, false);
		WRITE_ONCE(cpu->state->clock_since, 0);
		WRITE_ONCE(cpu->state->has_events, false);
	}
	WRITE_ONCE(pacer->object->shared->all_clocks_on, false);
	cleanup_fd(&pacer->epoll_fd);
	cleanup_fd(&pacer->wakeup_fd);
	vec_free(&pacer->cpus);
	free(pacer->slot_from);
	free(pacer);
}

void pacer_tend(struct pacer_thread *pacer, bool shedding, uint64_t now)
{
	/* Under `always`, shedding windows would not save the interrupts. */
	const bool rests = shedding && pacer->config->pacer == PG_PACER_ALWAYS &&
			   pacer->config->interrupt_events;

	vec_for_each(cpu, &pacer->cpus) {
		if (rests != pacer->resting)
			event_set_switch(&cpu->events->set, !rests);
		/* The perf clock takes over from a timer that the kernel has stopped serving. */
		if (timer_is_stalled(cpu, now) && !READ_ONCE(cpu->state->clock_since))
			eventfd_write(pacer->wakeup_fd, 1);
	}
	pacer->resting = rests;
}
