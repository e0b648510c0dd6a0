#include "gate/labels.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/map.h"
#include "model/label_text.h"
#include "os/clock.h"
#include "os/limits.h"

#define CANDIDATES 4096
/* So many slots are kept free, or on their way to it, for labels that are yet to come. */
#define SPARE_SLOTS (PG_LABEL_SLOTS / 4)
/* A slot outlasts its place in the index, for the windows that are open. */
#define RETIREMENT_NS (11 * NS_PER_S)
#define USE_HORIZON_NS (60 * NS_PER_S)
/* Kept before the median is known, though they look typical. */
#define EARLY_PLACES 2

struct candidate {
	uint64_t hash;
	uint32_t sightings;
};

struct slot_use {
	double windows;	     /* recent ones */
	uint64_t retired_at; /* or 0 */
};

struct gate_labels {
	const struct gate_object *object;
	struct threshold_in_force fixed;
	struct thresholds *thresholds; /* NULL unless they are automatic */
	uint64_t kept;
	uint64_t tended_at;
	uint64_t observed[PG_BUCKETS]; /* of a rule without labels */

	/* The rest is for a rule with labels. */
	struct pg_label_slot *slots;
	struct ring_buffer *rare;
	struct map slot_numbers; /* by hash; those in the kernel's index */
	struct slot_use uses[PG_LABEL_SLOTS];
	unsigned int free_slots;
	struct candidate candidates[CANDIDATES];
	size_t ring_allowance;
	struct label_batch batch;
};

static int index_fd(const struct gate_labels *labels)
{
	return bpf_map__fd(labels->object->bpf->maps.pg_label_index);
}

/* The fewer slots are left, the more often a label must have come. */
static bool deserves_slot(struct gate_labels *labels, uint64_t hash)
{
	struct candidate *candidate = &labels->candidates[hash_mix(0, hash) % CANDIDATES];
	const unsigned int scarcity =
		PG_LABEL_SLOTS / 2 - MIN(labels->free_slots, PG_LABEL_SLOTS / 2);

	if (candidate->hash == hash)
		candidate->sightings++;
	else if (candidate->sightings > 1)
		candidate->sightings /= 2;
	else
		*candidate = (struct candidate){hash, 1};
	return labels->free_slots &&
	       (!scarcity || (candidate->hash == hash && candidate->sightings > 1 + scarcity / 4));
}

/* Returns its number, or 0. */
static uint32_t give_slot(struct gate_labels *labels, uint64_t hash, const char *text)
{
	uint32_t number = 1;

	while (labels->slots[number].hash)
		number++;

	struct pg_label_slot *slot = &labels->slots[number];

	*slot = (struct pg_label_slot){.hash = hash, .length = strlen(text)};
	memcpy(slot->text, text, slot->length);
	if (labels->thresholds)
		thresholds_reset(labels->thresholds, number, &slot->threshold);
	if (bpf_map_update_elem(index_fd(labels), &hash, &number, BPF_ANY)) {
		slot->hash = 0;
		return 0;
	}
	numbers_put(&labels->slot_numbers, hash, number);
	labels->uses[number] = (struct slot_use){0};
	labels->free_slots--;
	return number;
}

static int take_rare_label(void *context, void *data, size_t size)
{
	struct gate_labels *labels = context;
	struct pg_labelled_window rare;
	const size_t offset = offsetof(struct pg_labelled_window, hash);
	uint64_t number;

	size = MIN(size, sizeof(rare) - offset);
	memcpy((char *)&rare + offset, data, size);

	const char *text = label_text(&rare, offset + size);
	const struct label_windows windows =
		rare.duration_ns == PG_NO_DURATION
			? (struct label_windows){.bucket = NO_BUCKET, .count = 1}
			: (struct label_windows){pg_bucket_of(rare.duration_ns), 1,
						 rare.duration_ns, rare.duration_ns};

	label_batch_add(&labels->batch, text, &windows);
	if (!numbers_get(&labels->slot_numbers, rare.hash, &number))
		number = text && deserves_slot(labels, rare.hash)
				 ? give_slot(labels, rare.hash, text)
				 : 0;
	labels->uses[number].windows++;
	if (labels->thresholds && windows.bucket != NO_BUCKET)
		thresholds_observe(labels->thresholds, number, pg_bucket_of(rare.judged_ns), 1);
	/* Many CPUs can write faster than one reads. */
	return --labels->ring_allowance ? 0 : -EAGAIN;
}

#define take_count(count)                                                                          \
	(READ_ONCE(count) ? __atomic_exchange_n(&(count), 0, __ATOMIC_RELAXED) : 0)

static void take_slot(struct gate_labels *labels, unsigned int number)
{
	struct pg_label_slot *slot = &labels->slots[number];
	const char *text = number ? slot->text : NULL;
	const struct label_windows totals = {NO_BUCKET, take_count(slot->abandoned),
					     take_count(slot->sum_ns), take_count(slot->max_ns)};

	if (totals.count || totals.sum_ns || totals.max_ns)
		label_batch_add(&labels->batch, text, &totals);
	for (unsigned int bucket = 0; totals.sum_ns && bucket < PG_BUCKETS; bucket++) {
		const struct label_windows windows = {bucket,
						      .count = take_count(slot->durations[bucket])};
		const uint32_t judged = take_count(slot->judged[bucket]);

		if (windows.count)
			label_batch_add(&labels->batch, text, &windows);
		if (judged)
			thresholds_observe(labels->thresholds, number, bucket, judged);
		labels->uses[number].windows += (double)windows.count;
	}
}

static void collect(struct gate_labels *labels)
{
	labels->ring_allowance = bpf_map__max_entries(labels->object->bpf->maps.pg_rare_labels) /
				 PG_RARE_LABEL_HEADER;
	ring_buffer__consume(labels->rare);
	for (unsigned int number = 0; number < PG_LABEL_SLOTS; number++)
		if (!number || labels->slots[number].hash)
			take_slot(labels, number);
}

static void retire_least_used(struct gate_labels *labels, uint64_t now)
{
	unsigned int least = 0;

	for (unsigned int number = 1; number < PG_LABEL_SLOTS; number++)
		if (labels->slots[number].hash && !labels->uses[number].retired_at &&
		    (!least || labels->uses[number].windows < labels->uses[least].windows))
			least = number;
	bpf_map_delete_elem(index_fd(labels), &labels->slots[least].hash);
	map_remove(&labels->slot_numbers, labels->slots[least].hash);
	labels->uses[least].retired_at = now;
}

static void renew_slots(struct gate_labels *labels, uint64_t now)
{
	const double fading = exp(-(double)(now - labels->tended_at) / USE_HORIZON_NS);

	for (unsigned int number = 1; number < PG_LABEL_SLOTS; number++) {
		struct slot_use *use = &labels->uses[number];

		use->windows *= fading;
		if (!use->retired_at || now - use->retired_at < RETIREMENT_NS)
			continue;
		take_slot(labels, number);
		WRITE_ONCE(labels->slots[number].hash, 0);
		use->retired_at = 0;
		labels->free_slots++;
	}
	while (labels->slot_numbers.count > PG_LABEL_SLOTS - SPARE_SLOTS)
		retire_least_used(labels, now);
}

static void observe_unlabelled(struct gate_labels *labels)
{
	uint64_t sums[PG_BUCKETS] = {0};

	for (unsigned int cpu = 0; cpu < labels->object->cpu_count; cpu++) {
		const struct pg_histogram *histogram = &labels->object->histograms[cpu];

		for (unsigned int bucket = 0; histogram->sum_ns && bucket < PG_BUCKETS; bucket++)
			sums[bucket] += histogram->buckets[bucket];
	}
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++)
		if (sums[bucket] > labels->observed[bucket])
			thresholds_observe(labels->thresholds, 0, bucket,
					   sums[bucket] - labels->observed[bucket]);
	memcpy(labels->observed, sums, sizeof(sums));
}

static void move_thresholds(struct gate_labels *labels, const struct pg_counts *counts,
			    uint64_t now)
{
	const uint64_t passed_over = counts->too_fast + counts->over_limit + counts->over_budget;
	const uint64_t kept = MAX(counts->ended - MIN(passed_over, counts->ended), labels->kept);

	if (!labels->slots)
		observe_unlabelled(labels);
	thresholds_review(labels->thresholds, kept - labels->kept, now);
	labels->kept = kept;
	thresholds_apply(labels->thresholds, 0, &labels->object->shared->threshold);
	for (unsigned int number = 1; labels->slots && number < PG_LABEL_SLOTS; number++)
		if (labels->slots[number].hash)
			thresholds_apply(labels->thresholds, number,
					 &labels->slots[number].threshold);
}

void gate_labels_tend(struct gate_labels *labels, const struct pg_counts *counts, uint64_t now)
{
	now = MAX(now, labels->tended_at);
	if (labels->slots) {
		collect(labels);
		renew_slots(labels, now);
	}
	if (labels->thresholds)
		move_thresholds(labels, counts, now);
	labels->tended_at = now;
}

void gate_labels_take(struct gate_labels *labels, struct label_batch *batch)
{
	if (!labels->slots)
		return;
	collect(labels);
	label_batch_move(batch, &labels->batch);
}

struct threshold_in_force gate_labels_threshold(const struct gate_labels *labels)
{
	return labels->thresholds ? thresholds_in_force(labels->thresholds) : labels->fixed;
}

static int map_slots(struct gate_labels *labels, struct error *error)
{
	const struct pg_bpf *bpf = labels->object->bpf;
	void *slots = mmap(NULL, PG_LABEL_SLOTS * sizeof(*labels->slots), PROT_READ | PROT_WRITE,
			   MAP_SHARED, bpf_map__fd(bpf->maps.pg_label_slots), 0);

	if (slots == MAP_FAILED)
		return error_with_remedy(error, -errno, "cannot map the table of labels");
	labels->slots = slots;
	labels->free_slots = PG_LABEL_SLOTS - 1;
	labels->rare = ring_buffer__new(bpf_map__fd(bpf->maps.pg_rare_labels), take_rare_label,
					labels, NULL);
	return labels->rare ? 0 : error_with_remedy(error, -errno, "cannot map the ring of labels");
}

static void start_thresholds(struct gate_labels *labels, const struct rule *rule)
{
	const struct threshold_spec spec = {
		.start_ns = rule->slower_than_ns,
		.after_ns = rule->after_ns,
		.moves_after = rule->auto_after,
		/* Following all of the target's threads is too dear for shorter windows. */
		.may_descend = !labels->object->bpf->rodata->config.threadless,
		.follows = labels->object->bpf->rodata->config.threadless,
	};
	struct pg_shared *shared = labels->object->shared;

	labels->thresholds = thresholds_new(&spec, labels->tended_at);
	thresholds_reset(labels->thresholds, 0, &shared->threshold);
	shared->fastest_ns = PG_NEVER / PG_SURE_MEDIANS;
	shared->early_places = EARLY_PLACES;
}

int gate_labels_open(const struct gate_object *object, const struct rule *rule,
		     struct gate_labels **out, struct error *error)
{
	struct gate_labels *labels = *out = xcalloc(1, sizeof(*labels));

	labels->object = object;
	labels->fixed = (struct threshold_in_force){rule->slower_than_ns, rule->after_ns};
	labels->tended_at = now_ns();
	if (rule->auto_threshold)
		start_thresholds(labels, rule);
	return object->bpf->rodata->config.has_label ? map_slots(labels, error) : 0;
}

void gate_labels_close(struct gate_labels *labels)
{
	if (!labels)
		return;
	ring_buffer__free(labels->rare);
	if (labels->slots)
		munmap(labels->slots, PG_LABEL_SLOTS * sizeof(*labels->slots));
	thresholds_free(labels->thresholds);
	map_free(&labels->slot_numbers);
	label_batch_free(&labels->batch);
	free(labels);
}
