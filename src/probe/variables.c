#include "probe/variables.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "arch/registers.h"
#include "base/text.h"
#include "elf/identity.h"
#include "model/notice.h"
#include "probe/kernel_variable.h"
#include "requests.h"

#define KERNEL "kernel"
#define SOURCES_SHOWN 8

/* [FILE:]NAME */
struct variable_name {
	char *file; /* a binary, a source file, the kernel or one of its modules; or NULL */
	char *name;
};

static struct variable_name variable_name_of(const char *typed)
{
	auto_free char *copy = xstrdup(typed);
	const char *colon = probe_last_separator(copy);

	return (struct variable_name){colon ? xstrndup(copy, colon - copy) : NULL,
				      xstrdup(colon ? colon + 1 : copy)};
}

static void variable_name_free(struct variable_name *name)
{
	free(name->file);
	free(name->name);
}

static bool is_in_kernel(const struct variable_name *name)
{
	return name->file && (!strcmp(name->file, KERNEL) || starts_with(name->file, KERNEL ":"));
}

static bool names_binary(const char *file, const struct binary *binary)
{
	return is_short_name_of(basename(file), binary->path);
}

static int refuse_ambiguous(const struct binary *binary, const struct namesakes *namesakes,
			    const char *name, struct error *error)
{
	char choices[1024] = "";
	size_t used = 0;

	for (size_t i = 0; i < namesakes->all.count && i < SOURCES_SHOWN && used < sizeof(choices);
	     i++) {
		auto_free char *source =
			text_escape(symbol_source(binary, &namesakes->all.items[i]), NULL);

		used += snprintf(choices + used, sizeof(choices) - used, "%s@\"%s:%s\"",
				 i ? " or " : "", *source ? source : "extern", name);
	}
	return error_set(error, -EINVAL,
			 "'%s' is ambiguous: %s has %zu variables of that name; write %s", name,
			 binary->path, namesakes->all.count, choices);
}

/* Finds NAME as the code at SITE, or at none, would. Returns -ESRCH if BINARY does not define it.
 */
static int find_in_binary(struct binary *binary, uint64_t site, const struct variable_name *name,
			  struct symbol *found, struct error *error)
{
	auto_with(namesakes_free) struct namesakes all = {0};
	auto_with(namesakes_free) struct namesakes meant = {0};
	const bool is_any = !name->file || names_binary(name->file, binary);

	namesakes_find(binary, name->name, &all);
	vec_for_each(symbol, &all.all)
		if ((symbol->type == STT_OBJECT || symbol->type == STT_TLS) &&
		    (is_any || !strcmp(basename(name->file),
				       symbol->source ? symbol_source(binary, symbol) : "extern")))
			vec_push(&meant.all, *symbol);
	if (!meant.all.count)
		return -ESRCH;

	const struct symbol *chosen = namesakes_choose(&meant, binary, site);

	if (!chosen)
		return refuse_ambiguous(binary, &meant, name->name, error);
	if (chosen->type == STT_TLS)
		return error_set(
			error, -EINVAL,
			"'%s' is thread-local in %s, and only a variable with one address "
			"can be read; pass it to a function or a USDT probe, and read that "
			"argument",
			name->name, binary->path);
	*found = *chosen;
	return 0;
}

/* A library reaches an exported variable through a slot, since a program may have its own copy. */
static struct variable beside_probe(struct binary *binary, uint64_t site,
				    const struct symbol *symbol)
{
	const uint64_t slot =
		binary_is_library(binary) ? variable_slot(binary, symbol->address) : 0;
	struct pg_operand address = {.source = PG_SOURCE_CONTEXT,
				     .base = register_offset(REGISTER_IP),
				     .size = WORD_BYTES,
				     .loads_from = PG_POINTER_USER};

	if (slot)
		address.offsets[address.load_count++] = (int64_t)(slot - site);
	else
		address.addend = (int64_t)(symbol->address - site);
	return (struct variable){address, variable_type_of(binary, symbol)};
}

/* One pass over the target's files, for the homes of one variable. */
struct home_search {
	struct plan *plan;
	size_t index;
	struct variable_name name;
	bool has_type;
	int status; /* of the first file that has it in a way that cannot be read */
	struct error problem;
};

static uint64_t code_start(const struct binary *binary)
{
	vec_for_each(segment, &binary->segments)
		if (segment->p_flags & PF_X)
			return segment->p_vaddr;
	return 0;
}

static void add_home(struct home_search *search, const struct binary *binary,
		     enum pg_home_kind kind, uint64_t address)
{
	const struct stat *file = &binary->status;
	const struct plan_home new = {
		pg_home_key(search->index, file->st_size, file->st_mtim.tv_sec,
			    file->st_mtim.tv_nsec),
		{(int64_t)(address - (kind == PG_HOME_LIBRARY ? 0 : code_start(binary))), kind}};

	vec_for_each(other, &search->plan->homes) {
		if (other->key != new.key)
			continue;
		if (other->home.kind == kind && other->home.offset == new.home.offset)
			return;

		auto_free char *notice = xasprintf(
			NOTICE_CAUTION "%s has the size and time of another build, so '%s' "
				       "is read in neither; touch one of them",
			binary->path, search->name.name);

		other->home = (struct pg_home){INT64_MIN, PG_HOME_PROGRAM};
		plan_add_notice(search->plan, notice);
		return;
	}
	vec_push(&search->plan->homes, new);
}

/*
 * The system's libraries have thousands of private variables, which a mistyped field could name. So
 * those that only a debug file shows must be asked for by their file.
 */
static bool may_have(const struct binary *binary, const struct variable_name *name)
{
	return name->file || !binary_is_library(binary) || binary_has_section(binary, ".symtab") ||
	       strchr(name->name, ':') || binary_export(binary, name->name).start;
}

static int find_definition(struct home_search *search, struct binary *binary, struct symbol *symbol,
			   struct error *error)
{
	const struct variable_name anywhere = {.name = search->name.name};
	const int status = may_have(binary, &search->name)
				   ? find_in_binary(binary, 0, &search->name, symbol, error)
				   : -ESRCH;

	if (status != -ESRCH || !search->name.file || binary_is_library(binary))
		return status;
	return !find_in_binary(binary, 0, &anywhere, symbol, error) &&
			       variable_is_copied_to(binary, symbol->address)
		       ? 0
		       : -ESRCH;
}

static int check_type(struct home_search *search, struct binary *binary,
		      const struct symbol *symbol, struct error *error)
{
	struct variable_type *type = &search->plan->variables.items[search->index].type;

	if (!search->has_type) {
		auto_free char *notice =
			xasprintf("'%s' is the variable in %s", search->name.name, binary->path);

		*type = variable_type_of(binary, symbol);
		search->has_type = true;
		plan_add_notice(search->plan, notice);
	}
	if (symbol->size == type->size || (symbol->size > WORD_BYTES && type->size > WORD_BYTES))
		return 0;
	return error_set(error, -EINVAL,
			 "'%s' has %" PRIu64 " bytes in %s, and %" PRIu64
			 " where it was first found; "
			 "give each build a rule, or restart this one",
			 search->name.name, symbol->size, binary->path, type->size);
}

static bool look_for_home(struct binary *binary, void *context)
{
	struct home_search *search = context;
	const bool is_library = binary_is_library(binary);
	struct symbol symbol;
	struct error error;
	const int status = find_definition(search, binary, &symbol, &error)
				   ?: check_type(search, binary, &symbol, &error);

	vec_push(&search->plan->searched, (struct plan_file){PG_MAX_TRIGGERS + search->index,
							     binary->status, status != -ESRCH});
	if (!status) {
		add_home(search, binary, is_library ? PG_HOME_LIBRARY : PG_HOME_PROGRAM,
			 symbol.address);
	} else if (status != -ESRCH && !search->status) {
		search->status = status;
		search->problem = error;
	} else if (status == -ESRCH && !is_library && program_link_slot(binary)) {
		add_home(search, binary, PG_HOME_LINKED, program_link_slot(binary));
	}
	return status != -ESRCH;
}

/* Fails with -ESRCH if no file has it, and -ENOENT if there was none to search. */
static int find_homes(struct plan *plan, size_t index, bool has_type, struct file_search *files,
		      struct error *error)
{
	struct home_search search = {.plan = plan,
				     .index = index,
				     .name = variable_name_of(plan->variables.items[index].name),
				     .has_type = has_type};
	struct file_query query = {.fits = look_for_home, .context = &search};
	auto_with(binaries_free) struct binaries found = {};
	const int status = search_find(files, &query, &found, error);

	/* The target may load it, or run it, later. */
	query.binary = search.name.file;
	if (query.binary && !found.all.count)
		search_find(files, &query, &found, &(struct error){});
	variable_name_free(&search.name);
	if (search.status) {
		*error = search.problem;
		return search.status;
	}
	return found.all.count ? 0 : status ?: -ESRCH;
}

static int find_in_target(const struct variable_lookup *lookup, size_t index, struct error *error)
{
	const int status = lookup->search->target
				   ? find_homes(lookup->plan, index, false, lookup->search, error)
				   : -ESRCH;

	if (status == -ENOENT)
		return error_set(
			error, status,
			"the target, which has no process yet (@\"PATH:NAME\" names a file)");
	if (status == -ESRCH)
		return error_set(error, status,
				 "the target's files (a stripped one needs its debug file, and one "
				 "that is loaded later must be named, as in @\"libshop:NAME\")");
	return status;
}

static int find_in_kernel(const struct variable_name *name, struct plan_variable *variable,
			  struct plan *plan, struct error *error)
{
	const char *colon = name->file ? strchr(name->file, ':') : NULL;
	const int status = kernel_variable_find(colon ? colon + 1 : NULL, name->name,
						&variable->kernel_address, &variable->type, error);
	auto_free char *notice = xasprintf("'%s' is the kernel's variable", name->name);

	if (!status && !name->file)
		plan_add_notice(plan, notice);
	return status;
}

static bool is_absent(int status)
{
	return status == -ESRCH || status == -ENOENT;
}

/* Fills in the last of the plan's variables. */
static int find_elsewhere(const struct variable_lookup *lookup, const struct variable_name *name,
			  struct error *error)
{
	struct plan *plan = lookup->plan;
	const size_t index = plan->variables.count - 1;
	struct plan_variable *variable = &plan->variables.items[index];
	const enum probe_kind kind = lookup->probe->kind;
	const bool is_in_user_code =
		kind == PROBE_USDT || kind == PROBE_UPROBE || kind == PROBE_URETPROBE;
	const bool tries_kernel =
		is_in_kernel(name) || (!name->file && !is_in_user_code && kind != PROBE_REQUEST);
	auto_free char *places = NULL;
	int absence = -ESRCH;

	for (int turn = 0; turn < 2; turn++) {
		const bool in_kernel = variable->prefers_kernel == !turn;

		if (in_kernel ? !tries_kernel : is_in_kernel(name))
			continue;

		const int status = in_kernel ? find_in_kernel(name, variable, plan, error)
					     : find_in_target(lookup, index, error);
		auto_free char *before = take(places);

		if (!is_absent(status))
			return status;
		absence = status == -ENOENT ? status : absence;
		places = xasprintf("%s%s%s", before ?: "", before ? " or " : "", error->text);
	}
	return error_set(error, absence, "no variable '%s' in %s", variable->name, places);
}

static struct variable by_index(const struct variable_lookup *lookup, size_t index)
{
	const struct plan_variable *planned = &lookup->plan->variables.items[index];
	struct pg_operand address = {.source = PG_SOURCE_VARIABLE,
				     .value = (int64_t)index,
				     .size = WORD_BYTES,
				     .loads_from = PG_POINTER_USER};

	if (planned->kernel_address) {
		address.source = PG_SOURCE_CONSTANT;
		address.value = (int64_t)planned->kernel_address;
		address.loads_from = PG_POINTER_KERNEL;
	} else if (lookup->probe->kind == PROBE_REQUEST) {
		address.source = PG_SOURCE_CONTEXT;
		address.base = offsetof(struct pg_request_values, variables) + index * WORD_BYTES;
	}
	return (struct variable){address, planned->type};
}

int variable_look_up(const struct variable_scope *scope, const char *typed,
		     struct variable *variable, struct error *error)
{
	const struct variable_lookup *lookup = container_of(scope, struct variable_lookup, scope);
	auto_with(variable_name_free) struct variable_name name = variable_name_of(typed);
	const bool prefers_kernel = probe_is_kernels_own(lookup->probe);
	struct plan *plan = lookup->plan;
	struct symbol symbol;
	size_t index = 0;
	int status = lookup->binary && !is_in_kernel(&name)
			     ? find_in_binary(lookup->binary, lookup->site, &name, &symbol, error)
			     : -ESRCH;

	if (!status)
		*variable = beside_probe(lookup->binary, lookup->site, &symbol);
	if (status != -ESRCH)
		return status;
	while (index < plan->variables.count &&
	       (strcmp(plan->variables.items[index].name, typed) != 0 ||
		plan->variables.items[index].prefers_kernel != prefers_kernel))
		index++;
	if (index == PG_MAX_VARIABLES)
		return error_set(
			error, -EINVAL,
			"a rule is limited to %d variables outside the files of its probes",
			PG_MAX_VARIABLES);
	if (index == plan->variables.count) {
		vec_push(&plan->variables,
			 (struct plan_variable){.name = xstrdup(typed),
						.prefers_kernel = prefers_kernel});
		status = find_elsewhere(lookup, &name, error);
		if (status) {
			free(plan->variables.items[--plan->variables.count].name);
			return status;
		}
	}
	*variable = by_index(lookup, index);
	return 0;
}

void variables_inherit(struct plan *plan, const struct plan *earlier, struct file_search *search)
{
	vec_for_each(variable, &earlier->variables) {
		struct plan_variable copy = *variable;
		struct error error;

		copy.name = xstrdup(variable->name);
		vec_push(&plan->variables, copy);
		if (!search || copy.kernel_address)
			continue;

		const int status =
			find_homes(plan, plan->variables.count - 1, true, search, &error);

		if (status && !is_absent(status)) {
			auto_free char *notice = xasprintf(NOTICE_CAUTION "%s", error.text);

			plan_add_notice(plan, notice);
		}
	}
}

struct earlier_search {
	const struct plan *plan;
	size_t index;
	bool has_news;
};

static int recall_file(const struct stat *status, void *context)
{
	const struct earlier_search *earlier = context;

	vec_for_each(file, &earlier->plan->searched)
		if (file->trigger == PG_MAX_TRIGGERS + earlier->index &&
		    file_is_same(&file->status, status))
			return file->has_probe ? 1 : -1;
	return 0;
}

static bool note_new_file(struct binary *binary, void *context)
{
	(void)binary;
	((struct earlier_search *)context)->has_news = true;
	return true;
}

bool variables_have_new_files(const struct plan *plan, struct file_search *search)
{
	struct earlier_search earlier = {.plan = plan};
	const struct file_query query = {NULL, recall_file, note_new_file, &earlier};
	auto_with(binaries_free) struct binaries found = {};

	for (; earlier.index < plan->variables.count && !earlier.has_news; earlier.index++)
		if (!plan->variables.items[earlier.index].kernel_address)
			search_find(search, &query, &found, &(struct error){});
	return earlier.has_news;
}
