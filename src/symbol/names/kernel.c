#include "symbol/names/kernel.h"

#include <inttypes.h>
#include <sys/param.h>

#include "os/clock.h"
#include "elf/file.h"
#include "base/vec.h"
#include "arch/machine.h"
#include "symbol/names/kernel_programs.h"
#include "symbol/names/kernel_symbols.h"
#include "base/text.h"

#define MODULE_CHECK_INTERVAL_NS NS_PER_S
#define MATCHES(name, ...) matches_any((const char *const[]){__VA_ARGS__, NULL}, name)

struct kernel_code {
	uint64_t created;
	struct kernel_symbols *symbols; /* or NULL until they are needed */
	uint64_t checked_at;
	struct map modules; /* by a hash of the name */
	struct map sites;   /* by a hash of the address, the module and the name */
};

struct kernel_code *kernel_new(void)
{
	struct kernel_code *kernel = xcalloc(1, sizeof(*kernel));

	kernel->created = now_ns();
	return kernel;
}

void kernel_free(struct kernel_code *kernel)
{
	sites_free(&kernel->sites);
	map_for_each(entry, &kernel->modules)
		module_release(entry->value);
	map_free(&kernel->modules);
	kernel_symbols_release(kernel->symbols);
	free(kernel);
}

static void use_symbols(struct kernel_code *kernel, uint64_t read_since)
{
	struct kernel_symbols *old = kernel->symbols;

	kernel->symbols = kernel_symbols_get(read_since);
	kernel_symbols_release(old);
}

static void check_modules(struct kernel_code *kernel)
{
	if (now_ns() - kernel->checked_at < MODULE_CHECK_INTERVAL_NS)
		return;
	kernel->checked_at = now_ns();
	use_symbols(kernel, 0);
	if (kernel_symbols_is_stale(kernel->symbols))
		use_symbols(kernel, kernel->checked_at);
}

static char *read_build_id(const char *module)
{
	auto_free char *path = module ? xasprintf("/sys/module/%.*s/notes/.note.gnu.build-id",
						  (int)strcspn(module + 1, "]"), module + 1)
				      : xstrdup("/sys/kernel/notes");
	auto_fclose FILE *file = fopen(path, "re");
	uint8_t notes[4096];
	const struct build_id id =
		build_id_in_notes(notes, file ? fread(notes, 1, sizeof(notes), file) : 0);

	return build_id_text(&id);
}

static struct module *module_named(struct kernel_code *kernel, const char *name)
{
	const uint64_t key = hash_text(0, name);
	struct module *module = map_get(&kernel->modules, key);

	if (!module) {
		module = module_new(MODULE_KERNEL, name ?: "[kernel]", read_build_id(name));
		module->base = name ? 0 : kernel_symbols_base(kernel->symbols);
		map_put(&kernel->modules, key, module);
	}
	return module;
}

static unsigned int flags_of(const char *function)
{
	if (MATCHES(function, KERNEL_INTERRUPT_ENTRIES))
		return SITE_INTERRUPT_ENTRY;
	if (!strcmp(function, KERNEL_BREAKPOINT_ENTRY))
		return SITE_EXCEPTION_ENTRY | SITE_BREAKPOINT_ENTRY;
	if (MATCHES(function, KERNEL_EXCEPTION_ENTRIES))
		return SITE_EXCEPTION_ENTRY;
	if (starts_with(function, "bpf_prog_", "bpf_trace_run", "__bpf_trace_", "bpf_get_stack",
			"__bpf_get_stack", "bpf_perf_event_output", "__traceiter_", "perf_trace_",
			"trace_call_bpf"))
		return SITE_TRACING;
	return 0;
}

struct resolved_site *kernel_site(struct kernel_code *kernel, uint64_t address, uint64_t time,
				  struct validity *validity)
{
	auto_free char *program = kernel_programs_find(address, time, validity);
	struct kernel_symbol symbol = {program,
				       program && starts_with(program, "bpf_") ? "[bpf]" : NULL};

	/* Programs that were loaded before tracking began are only in a table read since. */
	if (!kernel->symbols)
		use_symbols(kernel, MIN(kernel->created, kernel_programs_complete_since()));
	if (!program &&
	    (!kernel_symbols_find(kernel->symbols, address, &symbol) || symbol.module)) {
		check_modules(kernel);
		symbol = (struct kernel_symbol){0};
		kernel_symbols_find(kernel->symbols, address, &symbol);
		validity_narrow(validity, 0, kernel->checked_at + MODULE_CHECK_INTERVAL_NS);
	}

	struct module *module = module_named(kernel, symbol.module);
	const char *name = symbol.name ?: "";
	const uint64_t key = hash_text(hash_mix(module->uid << 48, address), name);
	struct resolved_site *site = map_get(&kernel->sites, key);

	if (site)
		return site;
	site = site_named(module, address,
			  *name ? xstrdup(name)
				: xasprintf("[kernel]+0x%" PRIx64, address - module->base));
	site->flags = *name ? flags_of(name) : SITE_UNMAPPED;
	map_put(&kernel->sites, key, site);
	return site;
}

bool kernel_trim(struct kernel_code *kernel)
{
	/* Moving to the newest table lets the older ones go. */
	if (kernel->symbols)
		use_symbols(kernel, 0);
	return sites_trim(&kernel->sites);
}

static const char *purpose_of(const char *function)
{
	if (starts_with(function, "hrtimer_", "__hrtimer_", "call_timer_fn", "process_timeout",
			"run_timer_", "__run_timer"))
		return "[timer]";
	if (starts_with(function, "blk_", "bio_endio", "nvme_", "scsi_", "virtblk_", "iomap_dio_",
			"folio_end_", "end_page_writeback"))
		return "[disk]";
	if (starts_with(function, "net_rx_action", "net_tx_action", "napi_", "__napi_", "tcp_",
			"udp_", "sock_def_", "__netif_receive"))
		return "[network]";
	return NULL;
}

const char *kernel_interrupt_of(const struct resolved_site *const *chain, size_t *count)
{
	const char *purpose = NULL;
	bool in_handler = false;

	for (size_t i = 0; i < *count; i++) {
		const char *function = site_function(chain[i]);

		/* The innermost counts: an interrupt may end with another's deferred work. */
		purpose = purpose ?: purpose_of(function);
		in_handler = in_handler || starts_with(function, KERNEL_INTERRUPT_HANDLERS);
		if (chain[i]->flags & SITE_INTERRUPT_ENTRY &&
		    (in_handler || !starts_with(function, KERNEL_SHARED_ENTRY))) {
			*count = i + 1;
			return purpose ?: "[interrupt]";
		}
	}
	return NULL;
}
