/* The callers that BPF has seen of a rule's functions, and the probes that await their returns. */
#pragma once

#include "attach/attachments.h"
#include "attach/return_choice.h"
#include "probe/search.h"

struct learned_callers {
	const struct attach_context *context;
	struct attachments *attachments;
	const struct plan *plan;
	struct ring_buffer *ring; /* NULL unless the rule catches returns */
	struct return_choice choice;
	VEC(struct pg_new_caller) unplanned; /* while exits see every return */
	bool wants_review;
	struct file_search files;
	uint64_t dropped_sets;
};

int learned_callers_open(struct learned_callers *callers, struct attachments *attachments,
			 struct error *error);
void learned_callers_close(struct learned_callers *callers);
/* It is readable when there is work; or -1. */
int learned_callers_fd(const struct learned_callers *callers);

/* Call it before the attachments adopt PLAN. */
void learned_callers_plan(struct learned_callers *callers, const struct plan *plan);
/* Does what BPF has asked for, and what follows from any change of the attachments. */
void learned_callers_work(struct learned_callers *callers);
/* Lets go of what it has read of files. */
void learned_callers_rest(struct learned_callers *callers);

struct pg_call_counts call_counts(const struct attach_context *context);
