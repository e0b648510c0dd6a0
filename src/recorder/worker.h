/* The thread that runs a rule's pipeline and owns its capture, behind a bounded queue. */
#pragma once

#include "model/record.h"
#include "capture/writer.h"
#include "gate/gate.h"
#include "recorder/notices.h"

struct worker;

struct worker_spec {
	const struct rule *rule;
	const struct target *target;
	struct capture_settings settings; /* its text must outlive the worker */
	struct notices *notices;	  /* they go into each capture */
	int runtimes_fd;
	uid_t owner;
	gid_t group;
	size_t byte_limit; /* of the queue, and again of the open windows' records */
};

/* Creates the capture, and starts the thread. */
int worker_start(const struct worker_spec *spec, const char *capture, struct worker **out,
		 struct error *error);
/* Does all that is queued, finishes the capture, and adds the worker's own counts to COUNTERS. */
int worker_finish(struct worker *worker, struct counters *counters, struct error *error);

/* None of these waits for the thread. */
void worker_submit(struct worker *worker, struct record_list *records);
pid_t worker_thread(struct worker *worker); /* 0 until it has started */
size_t worker_queued_bytes(struct worker *worker);
/*
 * Asks for a commit of all records submitted, which reach up to TIME. Returns its ticket. LABELS is
 * left empty.
 */
uint64_t worker_commit(struct worker *worker, const struct gate_totals *totals,
		       struct label_batch *labels, uint64_t time);
/* Adds what only the worker knows, as of its last commit. */
void worker_count(struct worker *worker, struct counters *counters);

void worker_await(struct worker *worker, uint64_t ticket);
/* Goes on in a new capture from the last commit asked for. One caller at a time. */
int worker_rotate(struct worker *worker, const char *capture, struct error *error);
