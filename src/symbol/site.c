#include "symbol/site.h"

#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"

uint64_t next_uid(void)
{
	static _Atomic uint64_t last;

	return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

struct module *module_new(enum module_kind kind, const char *path, char *build_id)
{
	struct module *module = xcalloc(1, sizeof(*module));

	module->references = 1;
	module->uid = next_uid();
	module->kind = kind;
	module->path = xstrdup(path);
	module->build_id = build_id;
	return module;
}

struct resolved_site *site_new(struct module *module, uint64_t address, const struct frame *frames,
			       size_t frame_count)
{
	struct location *location = xmalloc(sizeof(*location) + frame_count * sizeof(*frames));
	struct resolved_site *site = xcalloc(1, sizeof(*site));

	module->references++;
	*location = (struct location){
		.references = 1,
		.uid = next_uid(),
		.module = module,
		.address = address,
		.frame_count = frame_count,
	};
	memcpy(location->frames, frames, frame_count * sizeof(*frames));
	site->location = location;
	return site;
}

struct resolved_site *site_named(struct module *module, uint64_t address, char *function)
{
	struct frame frame = {0};

	frame.function = function;
	return site_new(module, address, &frame, 1);
}

void site_free(struct resolved_site *site)
{
	if (!site)
		return;
	location_release(site->location);
	unwind_rule_free(site->rule);
	free(site);
}

const char *site_function(const struct resolved_site *site)
{
	return site->location->frames[site->location->frame_count - 1].function;
}

void sites_free(struct map *sites)
{
	map_for_each(entry, sites)
		site_free(entry->value);
	map_free(sites);
}

bool sites_trim(struct map *sites)
{
	struct map kept = {0};

	if (sites->count <= MAX_IDLE_SITES)
		return false;
	map_for_each(entry, sites) {
		struct resolved_site *site = entry->value;

		if (site->location->references > 1)
			map_put(&kept, entry->key, site);
		else
			site_free(site);
	}
	map_free(sites);
	*sites = kept;
	return true;
}
