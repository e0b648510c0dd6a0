/* Lists the USDT probes and functions of a process or a file. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cli/listing.h"
#include "probe/functions.h"
#include "probe/search.h"
#include "elf/usdt.h"
#include "probe/values.h"
#include "rule/trigger.h"

/* What the files of a process hold. */
struct harvest {
	const struct listing *listing;
	struct lines probes;
	struct lines functions;
};

/* "arg0, arg1". */
static char *name_arguments(const char *operands)
{
	char *arguments = xstrdup("");

	for (int i = 0; i < MAX_ARGUMENTS; i++) {
		auto_free char *operand = usdt_next_operand(&operands);

		if (!operand)
			break;

		auto_free char *before = arguments;

		arguments = xasprintf("%s%sarg%d", before, i ? ", " : "", i);
	}
	return arguments;
}

static void gather_usdt(struct harvest *harvest, const struct binary *binary, const char *path)
{
	auto_with(usdt_sites_free) struct usdt_sites sites = {};

	usdt_read(binary, &sites);
	vec_for_each(site, &sites.all) {
		auto_free char *name = xasprintf("%s:%s", site->provider, site->name);
		auto_free char *arguments = name_arguments(site->operands);

		if (listing_matches(harvest->listing, name))
			lines_add(&harvest->probes, xasprintf("usdt:%s:%s", path, name), arguments);
	}
}

static void gather_functions(struct harvest *harvest, struct binary *binary, const char *path)
{
	const struct listing *listing = harvest->listing;
	bool is_go = binary_is_go(binary);
	const char *kind = *listing->kind ? listing->kind : is_go ? "uprobe" : "func";
	bool needs_return = strcmp(kind, "uprobe") != 0;

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols) {
		if (!symbol_is_function(symbol) || is_cold_part(symbol->name) ||
		    (needs_return && (is_go || symbol->address == binary->header.e_entry)))
			continue;

		auto_free char *name = function_name(symbol, true);
		auto_free char *bare = function_name(symbol, false);

		/* Such a name would be read back as a binary and a symbol. */
		if (probe_last_separator(name))
			continue;
		if (listing_matches(listing, bare) ||
		    (strchr(listing->rest, '(') && listing_matches(listing, name)))
			lines_add(&harvest->functions, xasprintf("%s:%s:%s", kind, path, name), "");
	}
}

static bool gather(struct binary *binary, void *context)
{
	struct harvest *harvest = context;
	const char *path = harvest->listing->binary ?: binary->path;

	if (listing_wants(harvest->listing, "usdt"))
		gather_usdt(harvest, binary, path);
	if (!listing_kind_is(harvest->listing, "usdt"))
		gather_functions(harvest, binary, path);
	return false;
}

int list_user_probes(struct listing *listing, struct error *error)
{
	if (!listing->pid && !listing->binary)
		return error_set(error, -EINVAL,
				 "say where to look: add -p PID, or write %s:/path/to/binary:",
				 listing->kind);
	if (listing->pid && kill(listing->pid, 0) && errno == ESRCH)
		return error_set(error, -ESRCH, "there is no process %d", listing->pid);

	struct probe_target target = {.pids = &listing->pid, .pid_count = !!listing->pid};
	auto_with(search_free) struct file_search search = {.target = &target};
	struct harvest harvest = {.listing = listing};
	struct file_query query = {.binary = listing->binary, .fits = gather, .context = &harvest};
	struct binaries none = {};
	int err = search_find(&search, &query, &none, error);

	lines_sort(&harvest.probes);
	listing_print(listing, "USDT probes, for --on and --off, with their arguments",
		      &harvest.probes);
	lines_sort(&harvest.functions);
	listing_print(listing, "Functions: func: is for --during, and uprobe: for --on and --off",
		      &harvest.functions);
	return err;
}
