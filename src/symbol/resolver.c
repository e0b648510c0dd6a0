#include "symbol/resolver.h"

#include <string.h>

void resolver_init(struct resolver *resolver, bool data_mappings)
{
	*resolver = (struct resolver){
		.processes = {.context.data_mappings = data_mappings},
		.kernel = kernel_new(),
		.kernel_version = next_uid(),
	};
}

void resolver_free(struct resolver *resolver)
{
	processes_free(&resolver->processes);
	kernel_free(resolver->kernel);
	sites_free(&resolver->pages);
	free(resolver->cache);
}

void resolver_track(struct resolver *resolver, const struct tracking *record)
{
	processes_track(&resolver->processes, record);
}

void resolver_forget_before(struct resolver *resolver, uint64_t time, uint64_t now)
{
	if (kernel_trim(resolver->kernel))
		resolver->kernel_version = next_uid();
	if (processes_forget_before(&resolver->processes, time, now))
		free(take(resolver->cache));
}

const struct resolved_site *resolver_page(struct resolver *resolver, const char *name)
{
	const uint64_t key = hash_text(0, name);
	struct resolved_site *site = map_get(&resolver->pages, key);

	if (site)
		return site;

	struct module *module = module_new(MODULE_UNKNOWN, name, NULL);

	site = site_named(module, 0, xstrdup(name));
	module_release(module);
	if (!strcmp(name, "[unknown]"))
		site->flags = SITE_UNMAPPED;
	/* The native vdso is an image. */
	if (!strcmp(name, "[vdso]"))
		site->flags = SITE_FOREIGN;
	map_put(&resolver->pages, key, site);
	return site;
}

const struct resolved_site *resolver_look_up(struct resolver *resolver, struct address_space *space,
					     uint64_t address, bool is_call, uint64_t time)
{
	struct validity validity = {0, UINT64_MAX};
	/* Read first, because a program may be announced meanwhile. */
	const uint64_t kernel_version = resolver_kernel_version(resolver);
	const char *page = NULL;
	const struct resolved_site *site =
		space ? space_site(space, address, is_call, time, &validity, &page)
		      : kernel_site(resolver->kernel, address, time, &validity);
	/* Read last, because a look-up may scan. */
	const uint64_t version = space ? space->version : kernel_version;

	if (!site)
		site = resolver_page(resolver, page ?: "[unknown]");
	if (!resolver->cache)
		resolver->cache = xcalloc(1U << RESOLVER_CACHE_BITS, sizeof(*resolver->cache));
	resolver->cache[resolver_slot(version, address)] =
		(struct cached_site){version, address, is_call, validity, site};
	return site;
}
