/*
 * The loader's side of the kernel's labels and thresholds: it gives out the slots, collects what
 * each label counted, and under --slower-than auto moves the thresholds by that.
 */
#pragma once

#include "gate/object.h"
#include "gate/threshold.h"
#include "model/label_batch.h"
#include "rule/rule.h"

struct gate_labels;

/* OBJECT is loaded, and outlives it. */
int gate_labels_open(const struct gate_object *object, const struct rule *rule,
		     struct gate_labels **out, struct error *error);
/* NULL is allowed. */
void gate_labels_close(struct gate_labels *labels);

/* At each tick. COUNTS are the rule's so far. */
void gate_labels_tend(struct gate_labels *labels, const struct pg_counts *counts, uint64_t now);
/* Moves all that has been counted so far to BATCH. */
void gate_labels_take(struct gate_labels *labels, struct label_batch *batch);
struct threshold_in_force gate_labels_threshold(const struct gate_labels *labels);
