#include "symbol/space/mappings.h"

#include <string.h>
#include <sys/param.h>

#include "base/vec.h"

static void release(const struct space_mapping *mapping)
{
	content_release(&mapping->content);
	free(mapping->name);
}

static void update_reach(struct space_mappings *mappings, size_t first)
{
	struct space_mapping *list = mappings->list.items;

	for (size_t i = first; i < mappings->list.count; i++)
		list[i].reach = MAX(i ? list[i - 1].reach : 0, list[i].end);
}

static void insert(struct space_mappings *mappings, const struct space_mapping *mapping)
{
	const size_t at = count_starting_by(&mappings->list, mapping->start);

	vec_push(&mappings->list, *mapping);

	struct space_mapping *list = mappings->list.items;

	memmove(list + at + 1, list + at, (mappings->list.count - 1 - at) * sizeof(*list));
	list[at] = *mapping;
	update_reach(mappings, at);
}

static bool same_content(const struct space_mapping *left, const struct space_mapping *right)
{
	if (left->content.image || right->content.image)
		return left->content.image == right->content.image &&
		       left->start - left->offset == right->start - right->offset;
	return !strcmp(left->name ?: "", right->name ?: "");
}

/* Runtimes change the protection of their code all the time, and each change makes a record. */
static bool is_repeat(const struct space_mappings *mappings, const struct space_mapping *mapping,
		      uint64_t lost_at)
{
	const struct space_mapping *list = mappings->list.items;
	uint64_t covered_at = 0;
	uint64_t differed_at = lost_at;

	for (size_t i = count_starting_by(&mappings->list, mapping->end - 1);
	     i-- && list[i].reach > mapping->start;) {
		const struct space_mapping *old = &list[i];

		if (old->end <= mapping->start || old->time > mapping->time)
			continue;
		if (!same_content(old, mapping))
			differed_at = MAX(differed_at, old->time);
		else if (old->start <= mapping->start && old->end >= mapping->end)
			covered_at = MAX(covered_at, old->time);
	}
	return covered_at > differed_at;
}

bool mappings_add(struct space_mappings *mappings, const struct space_mapping *mapping,
		  uint64_t lost_at)
{
	if (!mapping->scanned && is_repeat(mappings, mapping, lost_at)) {
		release(mapping);
		return false;
	}
	insert(mappings, mapping);
	return true;
}

void mappings_inherit(struct space_mappings *child, const struct space_mappings *parent,
		      uint64_t time)
{
	vec_for_each(mapping, &parent->list) {
		struct space_mapping copy = *mapping;

		if (copy.time > time && !copy.scanned)
			continue;
		/* A later scan of the parent fills gaps, and yields to all else. */
		if (copy.time > time)
			copy.time = 0;
		copy.content = content_share(&copy.content);
		copy.name = copy.name ? xstrdup(copy.name) : NULL;
		insert(child, &copy);
	}
}

void mappings_move_later(struct space_mappings *to, struct space_mappings *from, uint64_t time)
{
	size_t kept = 0;

	vec_for_each(mapping, &from->list) {
		if (mapping->time > time)
			insert(to, mapping);
		else
			from->list.items[kept++] = *mapping;
	}
	from->list.count = kept;
	update_reach(from, 0);
}

void mappings_drop_before(struct space_mappings *mappings, uint64_t time)
{
	size_t kept = 0;

	vec_for_each(mapping, &mappings->list) {
		if (mapping->time < time)
			release(mapping);
		else
			mappings->list.items[kept++] = *mapping;
	}
	mappings->list.count = kept;
	update_reach(mappings, 0);
}

void mappings_free(struct space_mappings *mappings)
{
	vec_for_each(mapping, &mappings->list)
		release(mapping);
	vec_free(&mappings->list);
}

/* Both are on the same side of TIME. */
static bool is_nearer(const struct space_mapping *mapping, const struct space_mapping *other,
		      uint64_t time)
{
	if (mapping->time == other->time)
		return mapping->is_copy;
	return (mapping->time > other->time) == (mapping->time <= time);
}

struct sightings mappings_around(const struct space_mappings *mappings, uint64_t address,
				 uint64_t time)
{
	const struct space_mapping *list = mappings->list.items;
	struct sightings found = {0};

	for (size_t i = count_starting_by(&mappings->list, address);
	     i-- && list[i].reach > address;) {
		const struct space_mapping *mapping = &list[i];

		if (address >= mapping->end)
			continue;

		const struct space_mapping **best =
			mapping->time <= time ? &found.before : &found.after;

		if (!*best || is_nearer(mapping, *best, time))
			*best = mapping;
	}
	return found;
}

const struct space_mapping *mappings_replaced_file(const struct space_mappings *mappings,
						   const struct space_mapping *mapping)
{
	const struct space_mapping *list = mappings->list.items;

	for (size_t i = count_starting_by(&mappings->list, mapping->end - 1);
	     i-- && list[i].reach > mapping->start;) {
		const uint64_t first = MAX(list[i].start, mapping->start);

		if (list[i].content.image && image_was_found(list[i].content.image) &&
		    mappings_around(mappings, first, mapping->time).before == &list[i])
			return &list[i];
	}
	return NULL;
}

const struct space_mapping *mappings_find(const struct space_mappings *mappings, uint64_t address,
					  uint64_t time, uint64_t lost_at,
					  struct validity *validity)
{
	const struct sightings around = mappings_around(mappings, address, time);
	const struct space_mapping *before = around.before;
	/* A scan also stands for the times before it, but a record marks a change. */
	const struct space_mapping *scan =
		around.after && around.after->scanned ? around.after : NULL;

	validity_narrow(validity, before ? before->time : 0,
			around.after ? around.after->time : UINT64_MAX);
	if (!before)
		return scan;
	if (!scan || before->time >= lost_at || same_content(before, scan))
		return before;
	/* It changed while records were lost. Until the loss ended, either may have been there. */
	if (time < lost_at) {
		validity_narrow(validity, 0, lost_at);
		return NULL;
	}
	validity_narrow(validity, lost_at, UINT64_MAX);
	return scan;
}
