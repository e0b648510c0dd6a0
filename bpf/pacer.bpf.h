/* Asking for interrupts: from this CPU's BPF timer, or from the loader's thread. */
#pragma once

#include "lateness.bpf.h"
#include "threshold.bpf.h"

/* A timer this late has not been started, or its callback is starved. */
#define TIMER_OVERDUE_NS 1000000
/* The ticks' phase changes after this many periods, so that no periodic work can hide from them. */
#define PHASE_PERIODS 64
/* 2^64 over the golden ratio. Its multiples spread as evenly as any can. */
#define GOLDEN_STEP 0x9e3779b97f4a7c15ULL
/* Between windows this many periods apart, ticking on disturbs less than being started again. */
#define LINGER_PERIODS 4

struct pg_timer {
	struct bpf_timer timer;
};

DEFINE_MAP(pg_timers, ARRAY, __u32, struct pg_timer, 1, 0);
/* Writing to one raises an irq_work interrupt here, and takes no lock. Nobody reads them. */
DEFINE_MAP(pg_irq_works, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);
/* The same, but the pacer's thread waits on them. */
DEFINE_MAP(pg_wakeups, PERF_EVENT_ARRAY, __u32, __u32, 1, 0);

/* Has pg_irq_work run on this CPU as soon as it takes interrupts. */
static __always_inline void raise_irq_work(void *ctx, struct pg_cpu *cpu)
{
	__u32 nothing = 0;

	if (__sync_lock_test_and_set(&cpu->irq_work_pending, 1))
		return;
	if (bpf_perf_event_output(ctx, &pg_irq_works, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing)))
		cpu->irq_work_pending = 0;
}

/* Wakes the pacer's thread, unless it will look by itself before FROM. */
static __always_inline void wake_pacer(void *ctx, __u64 from)
{
	__u32 nothing = 0;

	if (from >= shared.pacer_wakes_at || !__sync_lock_test_and_set(&shared.pacer_wakes_at, 0))
		return;
	shared.pacer_woken_at = bpf_ktime_get_ns();
	bpf_perf_event_output(ctx, &pg_wakeups, BPF_F_CURRENT_CPU, &nothing, sizeof(nothing));
}

/* A number below LIMIT that looks random, but is always the same for KEY on this CPU. */
static __always_inline __u64 scatter(__u64 key, __u64 limit)
{
	__u64 hash = (key + shared.seed + ((__u64)bpf_get_smp_processor_id() << 48)) * GOLDEN_STEP;

	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return (hash >> 48) * limit >> 16;
}

/*
 * A tick holds the work up for longer in some places than in others, which decides where the next
 * one finds it. Evenly spaced ticks would thus be drawn to some phases of a loop, so each has a
 * jitter of its own. That is less than a period, to leave a tick the time to finish.
 */
static __always_inline __u64 tick_time(__u64 number)
{
	const __u64 phase = (number / PHASE_PERIODS + shared.seed) * GOLDEN_STEP >> 48;

	return number * config.period_ns + (phase * config.period_ns >> 16) +
	       scatter(number, config.period_ns * 3 / 4);
}

/*
 * The next of every STRIDE-th tick. Ticks depend on the clock alone, never on the windows, so short
 * windows get a fair share.
 */
__noinline __u64 pg_tick_after(__u64 time, __u64 stride)
{
	const __u64 number = (time / config.period_ns + stride - 2) / stride * stride;
	__u64 tick = tick_time(number);

	if (tick <= time)
		tick = tick_time(number + stride);
	return tick > time ? tick : tick_time(number + 2 * stride);
}

static __always_inline __u64 tick_after(__u64 time)
{
	return pg_tick_after(time, 1);
}

/* When this CPU must see whether a window has become late, or PG_NEVER. */
static __always_inline __u64 alarm_time(const struct pg_cpu *cpu)
{
	const __u64 review_at = shared.following.review_at;

	return review_at <= cpu->alarm_until ? review_at : PG_NEVER;
}

__noinline __u64 pg_timer_goal(const struct pg_cpu *cpu, __u64 now)
{
	if (!cpu)
		return PG_NEVER;
	if (cpu->clock_since)
		return tick_after(now);
	if (config.pacer != PG_PACER_TIMER)
		return PG_NEVER;

	const __u64 from = earlier(earlier(cpu->wide_from, alarm_time(cpu)),
				   now < cpu->want_until ? cpu->want_from : PG_NEVER);
	const __u64 goal = from == PG_NEVER ? PG_NEVER : tick_after(later(from, now));

	if (!cpu->follows)
		return goal;
	return earlier(goal, pg_tick_after(now, sample_stride(cpu->follows)));
}

/* The timer is never cancelled: one that fires early finds out what to do then. */
static __always_inline bool timer_misses(const struct pg_cpu *cpu, __u64 goal, __u64 now)
{
	return goal != PG_NEVER &&
	       (goal < cpu->timer_due || cpu->timer_due < now - TIMER_OVERDUE_NS);
}

static __always_inline bool timer_is_stalled(const struct pg_cpu *cpu, __u64 now)
{
	return cpu->timer_owed_from < now - PG_TIMER_STALLED_NS;
}

static __always_inline void note_due(struct pg_cpu *cpu, __u64 due, __u64 now)
{
	cpu->timer_due = due;
	if (cpu->timer_owed_from > now)
		cpu->timer_owed_from = due;
}

static __always_inline void timer_start(struct pg_cpu *cpu, struct pg_timer *timer, __u64 due,
					__u64 now)
{
	note_due(cpu, due, now);
	cpu->timer_fired = 0;

	long status = bpf_timer_start(&timer->timer, due, TIMER_ABSOLUTE_AND_PINNED);

	if (status == -EINVAL)
		status = bpf_timer_start(&timer->timer, due - now, 0);
	if (status)
		cpu->timer_due = PG_NEVER;
}

static __noinline int timer_arm(struct pg_cpu *cpu, __u64 due, __u64 now)
{
	struct pg_timer *timer = LOOKUP(pg_timers, bpf_get_smp_processor_id());

	if (!timer)
		return 0;
	/*
	 * Before 6.7 an idle CPU gives a timer away, unless it is due at once or is started by its
	 * own callback. So one that must go on while the CPU idles begins with an empty tick.
	 */
	if (cpu->clock_since) {
		note_due(cpu, now, now);
		cpu->timer_fired = 1;
		bpf_timer_start(&timer->timer, 0, 0);
		return 0;
	}
	timer_start(cpu, timer, due, now);
	return 0;
}

/* The timer of IDLE has strayed to this CPU, whose own then watches for its windows. */
static __always_inline int take_over_alarm(const struct pg_cpu *idle, __u64 now)
{
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || config.pacer != PG_PACER_TIMER || alarm_time(idle) == PG_NEVER)
		return 0;
	cpu->alarm_until = later(cpu->alarm_until, idle->alarm_until);

	const __u64 goal = pg_timer_goal(cpu, now);

	return timer_misses(cpu, goal, now) ? timer_arm(cpu, goal, now) : 0;
}

/* Runs in a softirq, without a context: pg_softirq has already taken the sample. */
static int timer_expired(void *map, const __u32 *index, struct pg_timer *timer)
{
	struct pg_cpu *cpu = LOOKUP(pg_cpus, *index);
	const __u64 now = bpf_ktime_get_ns();

	if (!cpu)
		return 0;
	COUNT(cpu, ticks);
	cpu->timer_due = PG_NEVER;
	cpu->timer_owed_from = PG_NEVER;
	if (*index != bpf_get_smp_processor_id())
		return take_over_alarm(cpu, now);
	/* What the alarm was set for may have ended. */
	if (alarm_time(cpu) != PG_NEVER)
		review_alarm(now);

	__u64 goal = pg_timer_goal(cpu, now);

	if (goal == PG_NEVER && now < cpu->timer_lingers_until)
		goal = tick_after(now + rule_after());
	if (goal != PG_NEVER)
		timer_start(cpu, timer, goal, now);
	return 0;
}

static long prepare_timer(__u32 cpu, void *unused)
{
	struct pg_timer *timer = LOOKUP(pg_timers, cpu);

	if (!timer || bpf_timer_init(&timer->timer, &pg_timers, CLOCK_MONOTONIC))
		return 1;
	return bpf_timer_set_callback(&timer->timer, timer_expired) != 0;
}

static __always_inline bool prepare_timers(void)
{
	/* A failure ends the loop early; the index past the last CPU ends it otherwise. */
	return bpf_loop(config.cpu_count + 1, prepare_timer, NULL, 0) == config.cpu_count + 1;
}

/* The thread with THREAD_KEY is on this CPU, and works for WINDOW. */
static __always_inline void want_samples(struct pg_cpu *cpu, __u32 thread_key,
					 const struct pg_window *window)
{
	if (window->scope != PG_SCOPE_THREAD)
		return;
	cpu->want_key = thread_key;
	cpu->want_until = window->deadline;
	/* The pacer's thread must see this before we read whether it is awake. */
	if (config.pacer == PG_PACER_IOCTL)
		__sync_lock_test_and_set(&cpu->want_from, window->sample_from);
	else
		cpu->want_from = window->sample_from;
}

static __always_inline void want_no_samples(struct pg_cpu *cpu, __u64 now)
{
	if (cpu->want_from <= now)
		cpu->wanted_until = earlier(now, cpu->want_until);
	cpu->want_from = PG_NEVER;
}

static __always_inline void want_following(struct pg_cpu *cpu, enum pg_follows follows, __u64 now)
{
	if (config.pacer == PG_PACER_IOCTL && !follows &&
	    pg_followed_from(cpu->follows, shared.following.newest_late_at, now) == now)
		cpu->wanted_until = now;
	/* As in want_samples(). */
	if (config.pacer == PG_PACER_IOCTL && follows && !cpu->follows)
		__sync_lock_test_and_set(&cpu->follows, follows);
	else
		cpu->follows = follows;
}

/* Acts on what this CPU wants. Returns when the caller must have the timer fire, or PG_NEVER. */
static __noinline __u64 pace(void *ctx, struct pg_cpu *cpu, __u64 now)
{
	if (config.pacer == PG_PACER_IOCTL && !cpu->clock_since)
		wake_pacer(ctx, earlier(earlier(cpu->want_from, alarm_time(cpu)),
					pg_followed_from(cpu->follows,
							 shared.following.newest_late_at, now)));
	if (config.pacer != PG_PACER_TIMER)
		return PG_NEVER;

	const __u64 goal = pg_timer_goal(cpu, now);
	const __u64 linger_ns = LINGER_PERIODS * config.period_ns;

	if (goal == PG_NEVER)
		return PG_NEVER;
	if (now - cpu->timer_asked_at < linger_ns)
		cpu->timer_lingers_until = now + linger_ns;
	cpu->timer_asked_at = now;
	return timer_misses(cpu, goal, now) ? goal : PG_NEVER;
}

/* Whether pace() could have anything to do for the followed thread on this CPU. */
static __always_inline bool following_needs_pacing(const struct pg_cpu *cpu, __u64 now)
{
	const __u64 stride = sample_stride(cpu->follows);

	/* The ticks' jitter can put the next one off by a little. */
	return cpu->follows && (config.pacer != PG_PACER_TIMER ||
				cpu->timer_due - now > (stride + 1) * config.period_ns);
}

/* For a program that may start a timer. Returns whether it did. */
static __always_inline bool pace_now(void *ctx, struct pg_cpu *cpu, __u64 now)
{
	const __u64 due = pace(ctx, cpu, now);

	if (config.pacer != PG_PACER_TIMER || due == PG_NEVER)
		return false;
	timer_arm(cpu, due, now);
	return true;
}

/* For one that may not, or that could be running inside the timer code. */
static __always_inline bool pace_later(void *ctx, struct pg_cpu *cpu, __u64 now)
{
	if (pace(ctx, cpu, now) == PG_NEVER)
		return false;
	raise_irq_work(ctx, cpu);
	return true;
}

/*
 * While fast windows follow each other, the timer would fire once per --after just to find a young
 * one. Moving it on before it fires costs far less than its interrupt. GAP is the time between the
 * last two opens.
 */
static __always_inline void postpone_timer(struct pg_cpu *cpu, __u64 now, __u64 gap)
{
	if (!rule_after() || cpu->timer_due <= now ||
	    cpu->timer_due - now > earlier(gap + gap / 2, rule_after() / 2))
		return;
	if (alarm_time(cpu) != PG_NEVER)
		review_alarm(now);

	const __u64 goal = pg_timer_goal(cpu, now);

	if (goal != PG_NEVER && goal > cpu->timer_due)
		timer_arm(cpu, goal, now);
}

/* A window wider than its thread has opened. */
static __always_inline void pace_wide(void *ctx, struct pg_cpu *cpu, const struct pg_slot *slot)
{
	if (config.pacer == PG_PACER_ALWAYS)
		return;
	if (config.pacer == PG_PACER_TIMER && config.scope == PG_SCOPE_CPU &&
	    slot->scope == PG_SCOPE_CPU && !config.has_user_object)
		cpu->wide_from = earlier(cpu->wide_from, slot->from);
	else if (!shared.all_clocks_on)
		wake_pacer(ctx, slot->from);
}

/* The loader runs it on a CPU whose timer must tick, whatever runs there. */
SEC("raw_tp")
int pg_start_timer(void *ctx)
{
	struct pg_cpu *cpu = this_cpu();

	if (cpu)
		raise_irq_work(ctx, cpu);
	return 0;
}
