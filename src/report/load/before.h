/*
 * Reads what the target did before each window opened, under a rule with --before. Histories
 * overlap, also from one capture to the next, and a scan gives each sample once.
 */
#pragma once

#include "report/load/loader.h"
#include "report/load/visitor.h"

/* Fills in how much history WINDOW has. */
void before_describe(struct loader *loader, struct report_window *window);
/* Gives VISITOR the samples of that history that no earlier window of this scan had. */
void before_visit(struct loader *loader, const struct report_window *window,
		  struct row_visitor *visitor);
/* After each scan. */
void before_forget(struct loader *loader);

/* Each adds to the selection's `before`. */
void before_count_window(struct loader *loader, const struct report_window *window);
void before_sum_sample(struct loader *loader, const struct report_window *window,
		       const struct report_sample *sample);

/* After loading: fails if the history would be added to weights of another unit. */
int before_check(const struct loader *loader, struct error *error);
