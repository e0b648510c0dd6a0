#include "target/cpu_meter.h"

#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "os/clock.h"
#include "base/order.h"
#include "target/target.h"

/* The busier the target, the more it matters that the answer comes. */
#define METER_NICENESS (-10)
/* In /proc/PID/stat, counted from the one after the name. cstime follows it. */
#define CUTIME_FIELD 13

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
	uint64_t total_ns;

	pthread_mutex_t lock;
	pthread_cond_t work;
	struct cpu_reading latest;
	bool asked;
	bool stopping;
};

static bool read_first_line(const char *path, char *line, int size)
{
	auto_fclose FILE *file = fopen(path, "re");

	return file && fgets(line, size, file);
}

static uint64_t ticks_to_ns(uint64_t ticks)
{
	return ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

/* These two give 0 when they cannot tell. */
static uint64_t machine_time(void)
{
	/* user, nice, system, idle, iowait, irq, softirq */
	static const bool is_busy[] = {true, true, true, false, false, true, true};
	char line[512];
	char *at = line + strlen("cpu");
	uint64_t ticks = 0;

	if (!read_first_line("/proc/stat", line, sizeof(line)))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(is_busy); i++)
		ticks += is_busy[i] * strtoull(at, &at, 10);
	return ticks_to_ns(ticks);
}

/* Every cgroup has this line, whatever its controllers. */
static uint64_t cgroup_time(const char *folder)
{
	static const char key[] = "usage_usec ";
	auto_free char *path = xasprintf("%s/cpu.stat", folder);
	char line[64];

	if (!read_first_line(path, line, sizeof(line)) || strncmp(line, key, strlen(key)) != 0)
		return 0;
	return strtoull(line + strlen(key), NULL, 10) * NS_PER_US;
}

static uint64_t children_time(pid_t pid)
{
	auto_free char *path = xasprintf("/proc/%d/stat", pid);
	auto_fclose FILE *file = fopen(path, "re");
	char text[512] = "";
	/* The name may hold anything, even a line break. */
	char *at = file && fread(text, 1, sizeof(text) - 1, file) ? strrchr(text, ')') : NULL;

	for (int field = 0; at && field <= CUTIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return 0;

	const uint64_t user = strtoull(at, &at, 10);

	return ticks_to_ns(user + strtoull(at, NULL, 10));
}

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
					       : children_time(process->pid);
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
		return machine_time();
	if (meter->target->kind == TARGET_CGROUP)
		return cgroup_time(meter->target->cgroup_path);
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
