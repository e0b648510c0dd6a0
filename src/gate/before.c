#include "gate/before.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "os/clock.h"
#include "perf/open.h"

/* For each CPU that is busy throughout a history, within the two periods below. */
#define SAMPLES_WANTED 250
#define SHORTEST_PERIOD_NS (2 * NS_PER_MS)
#define LONGEST_PERIOD_NS (50 * NS_PER_MS)
/* A perf clock ticks evenly, so it gets a period that drifts through any round one. */
#define DRIFT_TICKS 73
/* The clocks take at most this part of the budget, but tick once a second at least. */
#define BUDGET_DIVISOR 4

struct before_clocks {
	const struct rule *rule;
	struct notifier *notifier;
	struct pg_before *state;
	int program_fd; /* not owned */
	VEC(int) fds;
	bool is_started;
	bool is_running;
	uint64_t stopped_at; /* 0 before the start */
	struct period pause; /* that no record has told of yet */
	uint64_t epochs_due;
};

static uint64_t drifting(uint64_t period_ns)
{
	return period_ns + period_ns / DRIFT_TICKS;
}

uint64_t before_wanted_period(uint64_t before_ns)
{
	return drifting(
		MIN(MAX(before_ns / SAMPLES_WANTED, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS));
}

static uint64_t cost_of(uint64_t ticks, uint64_t samples, struct costs costs)
{
	return spending_of(&(struct pg_counts){.ticks = ticks, .samples = samples}, costs,
			   HIT_IN_KERNEL)
		.sampling_ns;
}

uint64_t before_affordable_period(double share, size_t cpus, struct costs costs)
{
	const double round_ns = (double)cost_of(cpus, cpus, costs);

	return drifting((uint64_t)MIN(BUDGET_DIVISOR * round_ns / share, NS_PER_S));
}

int before_open(const struct gate_object *object, const struct rule *rule,
		struct notifier *notifier, struct before_clocks **out, struct error *error)
{
	if (!rule->before_ns)
		return 0;

	struct pg_before *state = mmap(NULL, sizeof(*state), PROT_READ | PROT_WRITE, MAP_SHARED,
				       bpf_map__fd(object->bpf->maps.pg_before), 0);

	if (state == MAP_FAILED)
		return error_errno(error, "cannot map the BPF state of --before");
	*out = xmalloc(sizeof(**out));
	**out = (struct before_clocks){
		.rule = rule,
		.notifier = notifier,
		.state = state,
		.program_fd = bpf_program__fd(object->bpf->progs.pg_sample_before),
	};
	return 0;
}

void before_close(struct before_clocks *clocks)
{
	if (!clocks)
		return;
	before_unmap(clocks);
	munmap(clocks->state, sizeof(*clocks->state));
	free(clocks);
}

static void run(struct before_clocks *clocks)
{
	vec_for_each(fd, &clocks->fds)
		ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
	clocks->is_running = true;
	clocks->pause = (struct period){
		clocks->pause.until ? clocks->pause.from : clocks->stopped_at, now_ns()};
}

/* It waits for the costs: on many CPUs, a first moment at the full rate could drain the budget. */
static uint64_t choose_period(const struct before_clocks *clocks, size_t cpus)
{
	const double percent = clocks->rule->budget_percent;
	const size_t sharers = clocks->rule->budget_per_busy_cpu ? 1 : cpus;
	const uint64_t affordable =
		percent > 0 ? before_affordable_period(percent / 100, sharers, costs_measure()) : 0;
	struct event clock = {.is_time = true,
			      .period = before_wanted_period(clocks->rule->before_ns)};

	event_fit_rate(&clock);
	if (affordable <= clock.period)
		return clock.period;
	notify(clocks->notifier,
	       "--before samples at %.0f Hz, not %.0f, to take at most a quarter of the budget of "
	       "%g%%",
	       (double)NS_PER_S / (double)affordable, (double)NS_PER_S / (double)clock.period,
	       percent);
	return affordable;
}

int before_map(struct before_clocks *clocks, const struct percpu_events *events,
	       struct error *error)
{
	if (!clocks)
		return 0;

	const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
					     .config = PERF_COUNT_SW_CPU_CLOCK,
					     .sample_period =
						     choose_period(clocks, events->cpus.count),
					     .disabled = 1};

	vec_for_each(cpu, &events->cpus) {
		const int fd =
			perf_open(attr, perf_on_cpu(cpu->cpu, -1), "the clock of --before", error);

		/* It has just gone offline, and all will be mapped again. */
		if (fd == -ENODEV)
			continue;
		if (fd < 0)
			return fd;
		vec_push(&clocks->fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, clocks->program_fd))
			return error_errno(error, "cannot filter the clock of --before");
	}
	if (clocks->is_started)
		run(clocks);
	return 0;
}

void before_unmap(struct before_clocks *clocks)
{
	if (!clocks)
		return;
	if (clocks->is_running)
		clocks->stopped_at = now_ns();
	clocks->is_running = false;
	vec_for_each(fd, &clocks->fds)
		close(*fd);
	vec_free(&clocks->fds);
}

void before_start(struct before_clocks *clocks)
{
	if (!clocks)
		return;
	clocks->is_started = true;
	run(clocks);
}

uint64_t before_ticks(const struct before_clocks *clocks)
{
	return clocks ? READ_ONCE(clocks->state->ticks) : 0;
}

uint64_t before_cost_ns(const struct before_clocks *clocks)
{
	return clocks ? cost_of(before_ticks(clocks), READ_ONCE(clocks->state->samples),
				costs_known())
		      : 0;
}

struct record *before_take_epochs(struct before_clocks *clocks)
{
	if (!clocks || now_ns() < clocks->epochs_due)
		return NULL;

	struct record *record = record_new(RECORD_OPEN_EPOCHS, now_ns(), 0);

	record->epochs = (struct open_epochs){.bits = before_epoch_bits(clocks->rule->before_ns)};
	clocks->epochs_due = record->time + (1ULL << record->epochs.bits);
	for (uint64_t epoch = 0; epoch < PG_BEFORE_EPOCHS; epoch++)
		if (__atomic_load_n(&clocks->state->open[epoch], __ATOMIC_ACQUIRE))
			epochs_add(&record->epochs, epoch);
	return record;
}

void before_take_gaps(struct before_clocks *clocks, struct record_list *out)
{
	if (!clocks)
		return;
	if (clocks->pause.until)
		record_list_add(out, record_of_period(RECORD_BEFORE_PAUSE, clocks->pause));
	clocks->pause = (struct period){0};
	if (!READ_ONCE(clocks->state->lost_from))
		return;

	const uint64_t from = __atomic_exchange_n(&clocks->state->lost_from, 0, __ATOMIC_SEQ_CST);

	record_list_add(
		out, record_of_period(RECORD_BEFORE_LOSS,
				      (struct period){from, READ_ONCE(clocks->state->lost_until)}));
}
