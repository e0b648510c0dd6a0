/* Which processes exist, and what /proc says of each. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

struct process_status {
	pid_t pid;
	pid_t parent;
	long threads;  /* 0 once it has been reaped */
	pid_t own_pid; /* in its own pid namespace */
	uid_t user;    /* who owns the files that it creates */
	bool nested;   /* its pid namespace is not perfgate's */
	bool alive;
	/* Of the thread that was asked about. */
	bool is_runnable;
	uint64_t switches;
	char name[64];
};

/* What tells a process's files from those of others with its pid. */
struct process_identity {
	uint32_t own_pid; /* in its own pid namespace; 0 if unknown */
	bool nested;	  /* that namespace is not perfgate's */
	uid_t user;
	uint64_t started; /* CLOCK_MONOTONIC, rounded down */
};

/* Of one thread, since it started. */
struct thread_times {
	uint64_t running_ns;
	uint64_t runnable_ns;
};

struct pid_list {
	VEC(pid_t) pids;
};

/* ID may be any of its threads. */
struct process_status process_status_of(pid_t id);
/* True until the last thread has exited, and in doubt. */
bool process_is_alive(pid_t pid);
/* Whether the thread is asleep, and has not run since it had made so many context SWITCHES. */
bool thread_has_slept_since(pid_t tid, uint64_t switches);
/* Its user stack pointer if it is asleep; else 0. */
uint64_t thread_sleeping_sp(pid_t tid);
/* Leaves IDENTITY alone if the process has gone. */
void process_read_identity(pid_t pid, struct process_identity *identity);
/* Copies up to SIZE bytes of its memory, or that of its thread PID. Returns how many. */
size_t process_read(pid_t pid, uint64_t address, void *out, size_t size);
/* The CPU time of the children that it has waited for; 0 if it has gone. */
uint64_t process_children_time(pid_t pid);
/* THREAD is one of perfgate's. Zeros if the kernel does not keep them. */
struct thread_times thread_times_of(pid_t thread);

/* Each adds to LIST, and leaves perfgate itself out. */
void pids_of_everyone(struct pid_list *list);
/* The roots, and then their descendants. */
void pids_in_trees(const struct pid_list *roots, struct pid_list *list);
void pid_list_free(struct pid_list *list);

/* Of perfgate itself; 0 if /proc does not tell. */
uint64_t own_resident_bytes(void);
uint64_t own_descriptor_count(void);
uint64_t own_pid_namespace(void);
/* Fails when /proc does not show this process's own pid namespace. */
int pid_namespace_check(bool *is_nested, struct error *error);
