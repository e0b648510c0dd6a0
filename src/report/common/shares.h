/* What each sample and wait stands for: the one place where a window's time is divided. */
#pragma once

#include "report/common/baseline.h"

/* What a share's weight is, before it is weighed. */
enum measure {
	MEASURE_TIME,	  /* off the CPU, or unsampled: exact */
	MEASURE_RUNNING,  /* a window's running time, which clock samples divide if there are any */
	MEASURE_CLOCK,	  /* such a sample's period */
	MEASURE_CPU_TIME, /* a clock's period in a wide window, which stands for itself */
	MEASURE_EVENT,	  /* any other sample's */
};

struct share {
	enum measure measure;
	uint32_t event; /* of a sample, or the clock that divides running time; else MODEL_NONE */
	bool baseline;
	struct model_thread thread; /* in a sum, only its comm */
	uint32_t stack; /* never empty; MODEL_NONE: [unattributed], or [unsampled] in that state */
	enum state state;
	enum reason reason;
	uint32_t quota;		   /* with REASON_THROTTLED */
	struct model_thread other; /* who woke the thread, or held its CPU; or NO_THREAD */
	uint32_t data_mapping;
	uint64_t weight; /* once weighed: nanoseconds, or with model->event that event's unit */
	uint64_t count;	 /* of samples or waits */
	double late;	 /* the part of it, from 0 to 1, at or past the age of --after */
};

/* All the shares that differ only in their window and thread ids. */
struct sum {
	struct share share;
	uint64_t wall_ns; /* its weight in wall time */
};

struct share_visitor {
	void (*visit)(struct share_visitor *visitor, const struct share *share);
};

enum population {
	POPULATION_MERGED, /* the windows that model_merges() */
	POPULATION_BASELINE,
};

/* The sums, weighed. Clock samples are scaled to the population's running time, exactly. */
void shares_walk(const struct model *model, enum population population,
		 struct share_visitor *visitor);

/* Turns rows into shares that are not yet weighed. */
struct divider {
	const struct model *model;
	struct share_visitor *visitor;
	const struct model_window *window;
	struct pg_times left;
};

/* Each wait follows its window, and divide_rest() follows the last. */
void divide_window(struct divider *divider, const struct model_window *window);
void divide_wait(struct divider *divider, const struct model_wait *wait);
void divide_rest(struct divider *divider);
struct share share_of_sample(const struct model *model, const struct model_window *window,
			     const struct model_sample *sample);

/* The merged windows' shares, one by one, read from the captures again. Weights are not 0. */
struct share_reader {
	/* SHARE is weighed; a sum's shares add up to it exactly. START is when it began. */
	void (*visit)(struct share_reader *reader, const struct model_window *window,
		      const struct share *share, int64_t start);
	/* Gets the samples as they are, instead of their shares; or NULL. */
	void (*sample)(struct share_reader *reader, const struct model_window *window,
		       const struct model_sample *sample);
};

int shares_read(const struct model *model, struct share_reader *reader, struct error *error);

/* Returns whether SHARE started a new sum. */
bool sums_add(struct model *model, const struct share *share);
/* After the last share: gives each sum its wall time. */
void sums_settle(struct model *model);

/* The merged windows' wall time that REASON explains. */
uint64_t time_for_reason(const struct model *model, enum reason reason);

static inline bool is_sample(const struct share *share)
{
	return share->measure >= MEASURE_CLOCK;
}

static inline uint32_t share_path(const struct model *model, const struct share *share)
{
	return share->stack == MODEL_NONE ? MODEL_NONE : model->stacks.items[share->stack].path;
}
