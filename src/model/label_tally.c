#include "model/label_tally.h"

#include <string.h>
#include <sys/param.h>

#include "model/sql_shape.h"

#define MAX_COUNTS 8192
#define FORGOTTEN_HASHES 65536

char *label_group(const char *label)
{
	return sql_shape_of(label) ?: xstrdup(label);
}

static const struct label_count *count_at(const void *item)
{
	return *(struct label_count *const *)item;
}

/* Among equals the first to come wins, so that a stream of new labels displaces none. */
static int by_seen(const void *left, const void *right)
{
	const struct label_count *a = count_at(left);
	const struct label_count *b = count_at(right);

	return order(b->seen + b->has_returned, a->seen + a->has_returned) ?: order(a->id, b->id);
}

static int by_kept_time(const void *left, const void *right)
{
	return order(count_at(right)->kept_ns, count_at(left)->kept_ns) ?: by_seen(left, right);
}

static int by_latest_use(const void *left, const void *right)
{
	return order(count_at(right)->used_at, count_at(left)->used_at);
}

/* Marks the first of those not marked yet, until MARKED are. */
static void mark_first(struct label_tally *tally, int (*compare)(const void *, const void *),
		       size_t marked)
{
	vec_sort(&tally->counts, compare);
	vec_for_each(count, &tally->counts)
		marked -= (*count)->stays;
	for (size_t i = 0; marked && i < tally->counts.count; i++) {
		marked -= !tally->counts.items[i]->stays;
		tally->counts.items[i]->stays = true;
	}
}

static void count_free(struct label_count *count)
{
	free(count->label);
	vec_free(&count->buckets);
	free(count);
}

void label_count_add_to(const struct label_count *count, struct label_rest *sum)
{
	struct label_windows abandoned = {NO_BUCKET, count->seen, count->sum_ns, count->max_ns};

	vec_for_each(bucket, &count->buckets) {
		sum->histogram.buckets[bucket->start] += bucket->count;
		abandoned.count -= bucket->count;
	}
	label_rest_add(sum, &abandoned);
}

static void make_room(struct label_tally *tally)
{
	size_t left = 0;

	if (!tally->forgotten)
		tally->forgotten = xcalloc(FORGOTTEN_HASHES, sizeof(*tally->forgotten));
	vec_for_each(count, &tally->counts)
		(*count)->stays = (*count)->stored;
	mark_first(tally, by_kept_time, MAX_COUNTS / 16);
	mark_first(tally, by_seen, MAX_COUNTS / 4);
	mark_first(tally, by_latest_use, MAX_COUNTS / 2);
	vec_for_each(count, &tally->counts) {
		if ((*count)->stays) {
			tally->counts.items[left++] = *count;
			continue;
		}

		const uint64_t hash = hash_text(0, (*count)->label);

		tally->forgotten[hash % FORGOTTEN_HASHES] = hash >> 32;
		map_remove(&tally->by_label, hash);
		label_count_add_to(*count, &tally->untracked);
		count_free(*count);
	}
	tally->counts.count = left;
}

struct label_count *label_tally_find(const struct label_tally *tally, const char *label)
{
	return map_get(&tally->by_label, hash_text(0, label));
}

static struct label_count *count_of(struct label_tally *tally, const char *label)
{
	const uint64_t hash = hash_text(0, label);
	struct label_count *count = map_get(&tally->by_label, hash);

	if (!count) {
		if (tally->counts.count == MAX_COUNTS)
			make_room(tally);
		count = xmalloc(sizeof(*count));
		*count = (struct label_count){
			.label = xstrdup(label),
			.id = ++tally->last_id,
			.has_returned = tally->forgotten &&
					tally->forgotten[hash % FORGOTTEN_HASHES] == hash >> 32,
		};
		vec_push(&tally->counts, count);
		map_put(&tally->by_label, hash, count);
	}
	count->used_at = ++tally->clock;
	return count;
}

static void add_to_bucket(struct label_count *count, uint32_t number, uint64_t windows)
{
	size_t at = count_starting_by(&count->buckets, number);

	if (!at || count->buckets.items[at - 1].start != number) {
		vec_push(&count->buckets, (struct bucket_count){0});
		memmove(&count->buckets.items[at + 1], &count->buckets.items[at],
			(count->buckets.count - 1 - at) * sizeof(struct bucket_count));
		count->buckets.items[at++] = (struct bucket_count){.start = number};
	}
	count->buckets.items[at - 1].count += windows;
	count->buckets.items[at - 1].changed = true;
}

void label_tally_add(struct label_tally *tally, const char *label,
		     const struct label_windows *windows)
{
	if (!label) {
		label_rest_add(&tally->untracked, windows);
		return;
	}

	struct label_count *count = count_of(tally, label);

	count->seen += windows->count;
	count->sum_ns += windows->sum_ns;
	count->max_ns = MAX(count->max_ns, windows->max_ns);
	count->changed = true;
	if (windows->bucket != NO_BUCKET)
		add_to_bucket(count, windows->bucket, windows->count);
}

void label_tally_keep(struct label_tally *tally, const char *label, uint64_t windows,
		      uint64_t kept_ns)
{
	struct label_count *count = count_of(tally, label);

	count->kept += windows;
	count->kept_ns += kept_ns;
}

void label_tally_add_batch(struct label_tally *tally, const struct label_batch *batch)
{
	auto_free char *group = NULL;

	vec_for_each(run, &batch->runs) {
		if (run->label) {
			free(group);
			group = label_group(run->label);
		}
		label_tally_add(tally, group, &run->windows);
	}
	label_rest_merge(&tally->untracked, &batch->rest);
}

void label_tally_list(struct label_tally *tally, struct label_rest *rest)
{
	const bool all_fit = tally->counts.count <= MAX_LISTED_LABELS;

	vec_for_each(count, &tally->counts)
		(*count)->stays = all_fit;
	if (!all_fit) {
		mark_first(tally, by_kept_time, MAX_LISTED_LABELS / 2);
		mark_first(tally, by_seen, MAX_LISTED_LABELS);
	}
	*rest = tally->untracked;
	vec_for_each(count, &tally->counts) {
		(*count)->listed = (*count)->stays;
		if (!(*count)->listed)
			label_count_add_to(*count, rest);
	}
}

void label_tally_free(struct label_tally *tally)
{
	vec_for_each(count, &tally->counts)
		count_free(*count);
	vec_free(&tally->counts);
	map_free(&tally->by_label);
	free(tally->forgotten);
}
