#include "target/cpu_meter.h"

#include <math.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "os/clock.h"
#include "base/vec.h"
#include "target/target.h"
#include "os/cgroup.h"
#include "os/cpus.h"

/* The busier the target, the more it matters that the answer comes. */
#define METER_NICENESS (-10)

struct process_time {
	pid_t pid;
	uint64_t own_ns;
	uint64_t children_ns; /* of those that it has waited for */
};

struct process_times {
	VEC(struct process_time) by_pid;
};

struct cpu_meter {
	const struct target *target;
	pthread_t thread;

	/* The thread's own. */
	struct process_times processes;
	struct map cgroups;
	uint64_t total_ns;

	pthread_mutex_t lock;
	pthread_cond_t work;
	struct cpu_reading latest;
	bool asked;
	bool stopping;
};

static int by_pid(const void *a, const void *b)
{
	return order(((const struct process_time *)a)->pid, ((const struct process_time *)b)->pid);
}

/* The kernel sums a process's threads, the dead ones too. */
static struct process_times read_clocks(const struct target *target)
{
	auto_with(pid_list_free) struct pid_list list = {0};
	struct process_times times = {0};

	target_list(target, &list);
	vec_for_each(pid, &list.pids) {
		struct timespec used;
		clockid_t clock;

		if (!clock_getcpuclockid(*pid, &clock) && !clock_gettime(clock, &used))
			vec_push(&times.by_pid,
				 (struct process_time){.pid = *pid,
						       .own_ns = used.tv_sec * NS_PER_S +
								 used.tv_nsec});
	}
	vec_sort(&times.by_pid, by_pid);
	return times;
}

/*
 * What the trees have used since the last call. A process that came and went meanwhile shows only
 * in its parent's total for its children. So does all the time of one that was counted before.
 */
static uint64_t trees_time_since(struct cpu_meter *meter)
{
	struct process_times now = read_clocks(meter->target);
	const struct process_time *earlier = meter->processes.by_pid.items;
	size_t left = meter->processes.by_pid.count;
	uint64_t own_ns = 0;
	int64_t children_ns = 0;

	vec_for_each(process, &meter->processes.by_pid)
		children_ns -= (int64_t)(process->own_ns + process->children_ns);
	vec_for_each(process, &now.by_pid) {
		struct process_time before = {0};

		for (; left && earlier->pid <= process->pid; earlier++, left--)
			if (earlier->pid == process->pid && earlier->own_ns <= process->own_ns)
				before = *earlier;
		/* One that has not run has not waited for a child, and /proc is slow. */
		process->children_ns = process->own_ns == before.own_ns
					       ? before.children_ns
					       : process_children_time(process->pid);
		own_ns += process->own_ns - before.own_ns;
		children_ns += (int64_t)(before.own_ns + process->children_ns);
	}
	vec_free(&meter->processes.by_pid);
	meter->processes = now;
	return own_ns + MAX(children_ns, 0);
}

static uint64_t total_time(struct cpu_meter *meter)
{
	if (meter->target->kind == TARGET_ALL)
		return cpus_busy_time();
	if (target_is_pattern(meter->target))
		return meter->total_ns +
		       cgroup_set_time_since(&meter->target->matches, &meter->cgroups);
	if (meter->target->kind == TARGET_CGROUP)
		return cgroup_cpu_time(meter->target->cgroup_path);
	return meter->total_ns + trees_time_since(meter);
}

static struct cpu_reading take_reading(struct cpu_meter *meter, uint64_t previous_time)
{
	const uint64_t own_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct cpu_reading reading = {.time = now_ns()};
	const uint64_t total_ns = total_time(meter);

	if (previous_time && total_ns > meter->total_ns)
		reading.cpus = fmin((double)(total_ns - meter->total_ns) /
					    (double)(reading.time - previous_time),
				    (double)sysconf(_SC_NPROCESSORS_ONLN));
	meter->total_ns = MAX(meter->total_ns, total_ns);
	reading.cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_start;
	return reading;
}

static void *run(void *argument)
{
	struct cpu_meter *meter = argument;

	setpriority(PRIO_PROCESS, gettid(), METER_NICENESS);
	pthread_mutex_lock(&meter->lock);
	while (!meter->stopping) {
		if (!meter->asked) {
			pthread_cond_wait(&meter->work, &meter->lock);
			continue;
		}
		meter->asked = false;
		pthread_mutex_unlock(&meter->lock);

		const struct cpu_reading reading = take_reading(meter, meter->latest.time);

		pthread_mutex_lock(&meter->lock);
		meter->latest = reading;
	}
	pthread_mutex_unlock(&meter->lock);
	return NULL;
}

struct cpu_meter *cpu_meter_start(const struct target *target)
{
	auto_free struct cpu_meter *meter = xmalloc(sizeof(*meter));

	*meter = (struct cpu_meter){
		.target = target,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.work = PTHREAD_COND_INITIALIZER,
		.asked = true,
	};
	if (pthread_create(&meter->thread, NULL, run, meter))
		return NULL;
	pthread_setname_np(meter->thread, "pg-meter");
	return take(meter);
}

void cpu_meter_stop(struct cpu_meter *meter)
{
	if (!meter)
		return;
	pthread_mutex_lock(&meter->lock);
	meter->stopping = true;
	pthread_cond_signal(&meter->work);
	pthread_mutex_unlock(&meter->lock);
	pthread_join(meter->thread, NULL);
	vec_free(&meter->processes.by_pid);
	map_free(&meter->cgroups);
	free(meter);
}

void cpu_meter_ask(struct cpu_meter *meter)
{
	pthread_mutex_lock(&meter->lock);
	meter->asked = true;
	pthread_cond_signal(&meter->work);
	pthread_mutex_unlock(&meter->lock);
}

struct cpu_reading cpu_meter_latest(struct cpu_meter *meter)
{
	pthread_mutex_lock(&meter->lock);

	const struct cpu_reading reading = meter->latest;

	pthread_mutex_unlock(&meter->lock);
	return reading;
}
