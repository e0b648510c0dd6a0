/*
 * Gets the process the CPU time that it needs on an overloaded machine. Among thousands of busy
 * threads no niceness is enough, so its threads then run in real time. They rest between turns, so
 * as not to starve the target. At other times they are ordinary, and prefer an idle CPU.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define MAX_LEADERS 1024

struct priority {
	pthread_t thread;
	sem_t wake;
	int cpus;			    /* that the process may use */
	int usual_nice;			    /* as the process was started */
	int best_nice;			    /* that it is allowed */
	bool may_raise;			    /* false too if the user chose a policy */
	bool is_real_time;		    /* allowed */
	_Atomic pid_t leaders[MAX_LEADERS]; /* or 0 */
	atomic_size_t leader_count;	    /* no later place has ever been used */
	_Atomic pid_t watching_thread;
	_Atomic uint64_t raised_until;
	atomic_bool is_raising;
	atomic_bool stopping;
	_Atomic uint64_t looked_at;
};

/* Returns 0 or a negative errno. */
int priority_start(struct priority *priority);
void priority_stop(struct priority *priority);

/* The calling thread empties rings: it goes before the others, and never rests. */
void priority_take_lead(struct priority *priority, size_t place);
void priority_end_lead(struct priority *priority, size_t place);
/* The calling thread only waits and passes the word, so it is raised for good. */
void priority_take_watch(struct priority *priority);
/* Looks for overload; a little is enough if the process IS_BEHIND. */
void priority_review(struct priority *priority, bool is_behind);
