/* The callers that BPF has seen of a rule's functions, and the probes that await their returns. */
#pragma once

#include "attach/attachments.h"
#include "attach/return_choice.h"
#include "probe/search.h"

struct callers_seen {
	struct attachments *attachments;
	struct ring_buffer *ring; /* NULL unless the rule catches returns */
	struct return_choice choice;
	VEC(struct pg_new_caller) unplanned; /* while exits see every return */
	bool wants_review;
	struct search files;
	uint64_t dropped_sets;
};

int callers_open(struct callers_seen *callers, struct attachments *attachments,
		 struct error *error);
void callers_close(struct callers_seen *callers);
/* It is readable when there is work; or -1. */
int callers_fd(const struct callers_seen *callers);

/* Call it before the attachments adopt PLAN. */
void callers_plan(struct callers_seen *callers, const struct plan *plan);
/* Does what BPF has asked for, and what follows from any change of the attachments. */
void callers_work(struct callers_seen *callers);
/* Lets go of what it has read of files. */
void callers_rest(struct callers_seen *callers);

struct pg_call_counts call_counts(const struct object *object);
