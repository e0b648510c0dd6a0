#include "recorder/priority.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "os/clock.h"
#include "base/memory.h"
#include "os/cpus.h"

#define BEST_NICE (-20)
#define ORDINARY_THREADS 1 /* real-time priorities; the pacer's is above both */
#define LEADING_THREADS 2
/* With so many runnable threads for each CPU, an ordinary one hardly runs. */
#define CROWD 16
#define LOOK_INTERVAL_NS (5 * NS_PER_MS)
#define LINGER_NS NS_PER_S
#define TURN_NS (20 * NS_PER_MS)
/* After a turn in which the process had next to nothing to do. */
#define IDLE_TURN_NS (100 * NS_PER_MS)
#define LONGEST_REST_NS (100 * NS_PER_MS)

static bool is_crowded(const struct priority *priority, long runnable)
{
	return runnable > (long)CROWD * priority->cpus;
}

/* A new thread or process does not inherit it. */
static bool set_policy(pid_t thread, int policy, int level)
{
	return !sched_setscheduler(thread, policy | SCHED_RESET_ON_FORK,
				   &(struct sched_param){level});
}

static bool is_leader(const struct priority *priority, pid_t thread)
{
	for (size_t i = 0; i < priority->leader_count; i++)
		if (priority->leaders[i] == thread)
			return true;
	return false;
}

static void set_leaders(const struct priority *priority, bool raised)
{
	for (size_t i = 0; i < priority->leader_count && priority->is_real_time; i++) {
		const pid_t thread = priority->leaders[i];

		if (thread)
			set_policy(thread, raised ? SCHED_FIFO : SCHED_OTHER,
				   raised ? LEADING_THREADS : 0);
	}
}

/* Leaves alone a thread that has a policy or a niceness of its own. */
static void set_thread(const struct priority *priority, pid_t thread, bool raised)
{
	if (thread == gettid() || thread == priority->watching_thread ||
	    is_leader(priority, thread))
		return;
	if (priority->is_real_time) {
		if ((sched_getscheduler(thread) & ~SCHED_RESET_ON_FORK) ==
		    (raised ? SCHED_OTHER : SCHED_RR))
			set_policy(thread, raised ? SCHED_RR : SCHED_OTHER,
				   raised ? ORDINARY_THREADS : 0);
	} else if (getpriority(PRIO_PROCESS, thread) ==
		   (raised ? priority->usual_nice : priority->best_nice)) {
		setpriority(PRIO_PROCESS, thread,
			    raised ? priority->best_nice : priority->usual_nice);
	}
}

/*
 * All of them, since any may hold a lock that another needs. For the same reason this takes none,
 * not even malloc's.
 */
static void set_threads(const struct priority *priority, int tasks_fd, bool raised)
{
	_Alignas(struct dirent64) char entries[4096];

	lseek(tasks_fd, 0, SEEK_SET);
	for (ssize_t size; (size = getdents64(tasks_fd, entries, sizeof(entries))) > 0;) {
		for (const char *at = entries; at < entries + size;) {
			const struct dirent64 *entry = (const struct dirent64 *)at;
			const pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

			if (thread)
				set_thread(priority, thread, raised);
			at += entry->d_reclen;
		}
	}
}

/* The rest after a turn that keeps the process to half of its CPUS, and to 4/5 of any one. */
static uint64_t rest_ns(uint64_t turn_ns, uint64_t used_ns, int cpus)
{
	const uint64_t at_half = 2 * used_ns / cpus;
	/* A thread of the target may be bound to the one CPU that was taken. */
	const uint64_t least = used_ns > turn_ns * 4 / 5 ? turn_ns / 4 : 0;

	return MIN(MAX(at_half, turn_ns + least) - turn_ns, LONGEST_REST_NS);
}

static void take_turns(struct priority *priority)
{
	auto_close int tasks_fd = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t used = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	uint64_t raised_at = 0;
	uint64_t turn = TURN_NS;

	for (uint64_t now; !priority->stopping && (now = now_ns()) < priority->raised_until;) {
		const uint64_t used_before = used;

		/* Again now and then, for new threads. */
		if (now - raised_at > LINGER_NS) {
			set_leaders(priority, true);
			set_threads(priority, tasks_fd, true);
			raised_at = now;
		}
		usleep(turn / NS_PER_US);
		used = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
		turn = used - used_before < turn / 50 ? IDLE_TURN_NS : TURN_NS;

		const uint64_t rest = rest_ns(now_ns() - now, used - used_before, priority->cpus);

		if (is_crowded(priority, runnable_threads()))
			priority->raised_until = now + LINGER_NS;
		if (rest) {
			set_threads(priority, tasks_fd, false);
			raised_at = 0;
			usleep(rest / NS_PER_US);
		}
	}
	set_threads(priority, tasks_fd, false);
	set_leaders(priority, false);
}

static void *run(void *argument)
{
	struct priority *priority = argument;

	while (!priority->stopping) {
		sem_wait(&priority->wake);
		if (priority->is_raising)
			take_turns(priority);
		priority->is_raising = false;
	}
	return NULL;
}

/* Returns the niceness that the calling thread then has. */
static int be_least_nice(void)
{
	int nice = BEST_NICE;

	while (nice < getpriority(PRIO_PROCESS, 0) && setpriority(PRIO_PROCESS, 0, nice))
		nice++;
	return getpriority(PRIO_PROCESS, 0);
}

int priority_start(struct priority *priority)
{
	*priority = (struct priority){
		.cpus = cpus_allowed(),
		.usual_nice = getpriority(PRIO_PROCESS, 0),
	};
	sem_init(&priority->wake, 0, 0);
	/* The thread inherits it. */
	priority->best_nice = be_least_nice();

	const int status = -pthread_create(&priority->thread, NULL, run, priority);

	setpriority(PRIO_PROCESS, 0, priority->usual_nice);
	if (status)
		return status;
	pthread_setname_np(priority->thread, "pg-priority");
	if ((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) != SCHED_OTHER)
		return 0;
	priority->is_real_time = !pthread_setschedparam(priority->thread, SCHED_FIFO,
							&(struct sched_param){LEADING_THREADS});
	priority->may_raise = priority->is_real_time || priority->best_nice < priority->usual_nice;
	return 0;
}

void priority_stop(struct priority *priority)
{
	priority->stopping = true;
	sem_post(&priority->wake);
	pthread_join(priority->thread, NULL);
}

void priority_take_lead(struct priority *priority, size_t place)
{
	size_t count = priority->leader_count;

	priority->leaders[place] = gettid();
	while (count <= place &&
	       !atomic_compare_exchange_weak(&priority->leader_count, &count, place + 1))
		continue;
	setpriority(PRIO_PROCESS, 0, priority->best_nice);
}

void priority_end_lead(struct priority *priority, size_t place)
{
	priority->leaders[place] = 0;
}

void priority_take_watch(struct priority *priority)
{
	priority->watching_thread = gettid();
	setpriority(PRIO_PROCESS, 0, priority->best_nice);
	if (priority->is_real_time)
		set_policy(0, SCHED_FIFO, LEADING_THREADS);
}

void priority_review(struct priority *priority, bool is_behind)
{
	const uint64_t now = now_ns();

	if (!priority->may_raise || !priority->leader_count ||
	    (!is_behind && now - priority->looked_at < LOOK_INTERVAL_NS))
		return;
	priority->looked_at = now;

	const long runnable = runnable_threads();

	/* One that is behind with a CPU to itself would gain nothing. */
	if (!is_crowded(priority, runnable) && !(is_behind && runnable > priority->cpus + 1))
		return;
	priority->raised_until = now + LINGER_NS;
	if (!atomic_exchange(&priority->is_raising, true))
		sem_post(&priority->wake);
}
