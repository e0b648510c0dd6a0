#include "probe/functions.h"

#include <ctype.h>
#include <dwarf.h>
#include <errno.h>
#include <string.h>

#include "abi.h"
#include "arch/machine.h"
#include "base/text.h"
#include "elf/demangle.h"

#define MAX_LISTED 12
/* Reading the DWARF of a larger file would hold up the start. */
#define MAX_FILE_SIZE (64 << 20)

/* From worst to best. Only the best kind that a file has is used. */
enum name_match {
	MATCH_NONE,
	MATCH_OLD_VERSION,
	MATCH_DEMANGLED,
	MATCH_EXACT,
};

struct name_query {
	char *name;
	const char *version; /* or NULL */
	char *compact;
	char *word; /* which any mangled form must hold; spares demangling the rest */
};

static bool is_mangled(const char *symbol)
{
	return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

bool is_cold_part(const char *symbol)
{
	const char *suffix = strstr(symbol, ".cold");

	return suffix && (!suffix[5] || suffix[5] == '.');
}

// clang-format off
/* The words that gcc and clang add to a name. Any other marks something that is not a copy. */
static const char *const copy_words[][16] = {
	[COPY_RENAMED] = {"[0-9]*", "lto_priv", "llvm", "__uniq", "cfi", "memprof", "localalias",
			  "default", "arch_*", TARGET_CLONE_PATTERNS, NULL},
	[COPY_ALTERED] = {"isra", "constprop", "clone", "specialized", "argprom", "argelim",
			  "retelim", "internalized", NULL},
	[COPY_PART] = {"part", NULL},
};
// clang-format on

static enum copy_kind copy_kind_of(const char *suffix)
{
	auto_free char *words = xstrdup(suffix);
	enum copy_kind most = COPY_NONE;
	char *rest = words;

	if (*strsep(&rest, "."))
		return COPY_NONE;
	for (const char *word; (word = strsep(&rest, "."));) {
		enum copy_kind kind = COPY_PART;

		while (kind != COPY_NONE && !matches_any(copy_words[kind], word))
			kind--;
		if (kind == COPY_NONE)
			return COPY_NONE;
		most = kind > most ? kind : most;
	}
	return most;
}

/* A Rust symbol has dots of its own, which are doubled or follow a '$'. */
static const char *compiler_suffix(const char *symbol)
{
	const char *end = symbol + strcspn(symbol, "@");
	const char *hash = strstr(symbol, "17h");
	const char *from = hash && end - hash > 19 && hash[19] == 'E' ? hash : symbol;

	return memchr(from, '.', end - from) ?: end;
}

static char *demangled(const char *symbol, size_t length, bool with_parameters)
{
	auto_free char *mangled = xstrndup(symbol, length);

	if (!is_mangled(mangled))
		return NULL;
	return with_parameters ? demangle_signature(mangled) : demangle(mangled);
}

char *function_name(const struct symbol *symbol, bool with_parameters)
{
	size_t length = strcspn(symbol->name, "@");
	bool is_whole = compiler_suffix(symbol->name) == symbol->name + length;

	return (is_whole ? demangled(symbol->name, length, with_parameters) : NULL)
		       ?: xstrndup(symbol->name, length);
}

/* Without the spaces and ABI tags that users cannot be expected to type alike. */
static char *compacted(const char *name)
{
	char *compact = xmalloc(strlen(name) + 1);
	char *end = compact;

	for (name += strncmp(name, "::", 2) != 0 ? 0 : 2; *name; name++) {
		if (!strncmp(name, "[abi:", 5) && strchr(name, ']'))
			name = strchr(name, ']');
		else if (*name != ' ')
			*end++ = *name;
	}
	*end = '\0';
	return compact;
}

/* The last identifier before any parameters, or "" where mangling may abbreviate it. */
static char *last_word(const char *name)
{
	const char *end = name + strcspn(name, "(<{");
	const char *start = end;

	while (start > name && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
		start--;
	return xstrndup(start,
			strstr(name, "operator") || !strncmp(name, "std::", 5) ? 0 : end - start);
}

static struct name_query query_new(const char *text)
{
	const char *at = strchr(text, '@');
	struct name_query query = {.name = xstrndup(text, strcspn(text, "@"))};

	query.version = at ? at + strspn(at, "@") : NULL;
	query.compact = compacted(query.name);
	query.word = last_word(query.compact);
	return query;
}

static void query_free(struct name_query *query)
{
	free(query->name);
	free(query->compact);
	free(query->word);
}

static bool demangles_to(const char *symbol, size_t length, const struct name_query *query)
{
	for (int with_parameters = 0; with_parameters < 2; with_parameters++) {
		auto_free char *name = demangled(symbol, length, with_parameters);
		auto_free char *compact = name ? compacted(name) : NULL;

		if (compact && !strcmp(compact, query->compact))
			return true;
	}
	return false;
}

static bool has_version(const struct symbol *symbol, const char *version)
{
	const char *at = strrchr(symbol->name, '@');

	return !strcmp(at ? at + 1 : symbol->version ?: "", version);
}

static enum name_match match_symbol(const struct symbol *symbol, const struct name_query *query,
				    enum copy_kind *copy)
{
	*copy = COPY_NONE;
	if (!symbol_is_function(symbol))
		return MATCH_NONE;

	auto_free char *generic = strstr(query->name, "[...]") ? go_shown_name(symbol->name) : NULL;
	const char *name = generic ?: symbol->name;
	size_t length = strlen(query->name);
	enum name_match match = MATCH_EXACT;

	if (strncmp(name, query->name, length) != 0) {
		if (!is_mangled(name) || !strstr(name, query->word))
			return MATCH_NONE;
		length = compiler_suffix(name) - name;
		if (!demangles_to(name, length, query))
			return MATCH_NONE;
		match = MATCH_DEMANGLED;
	}
	if (name[length] && name[length] != '@') {
		*copy = name[length] == '.' ? copy_kind_of(name + length) : COPY_NONE;
		return !query->version && *copy ? match : MATCH_NONE;
	}
	if (query->version)
		return has_version(symbol, query->version) ? match : MATCH_NONE;
	return symbol->is_old_version ? MATCH_OLD_VERSION : match;
}

bool binary_has_function(struct binary *binary, const char *name)
{
	auto_with(query_free) struct name_query query = query_new(name);
	enum copy_kind copy;

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols)
		if (match_symbol(symbol, &query, &copy))
			return true;
	return false;
}

/* Static functions can share a name, and then only their jumps tell whose part is whose. */
static struct range find_cold_part(const struct binary *binary, const struct function *function)
{
	size_t length = strlen(function->symbol);
	struct range cold = {};

	vec_for_each(symbol, &binary->symbols) {
		if (!symbol_is_function(symbol) ||
		    strncmp(symbol->name, function->symbol, length) != 0)
			continue;
		if (!symbol->name[length] && symbol->address != function->code.start)
			return (struct range){};
		if (!strcmp(symbol->name + length, ".cold"))
			cold = (struct range){symbol->address, symbol->address + symbol->size};
	}
	return cold;
}

static void add_function(struct binary *binary, const struct symbol *symbol, enum copy_kind copy,
			 struct functions *found)
{
	struct function function = {
		.code = {symbol->address, symbol->address + symbol->size},
		.symbol = symbol->name,
		.copy = copy,
		.is_ifunc = symbol->type == STT_GNU_IFUNC,
	};

	vec_for_each(other, &found->all) {
		if (other->code.start != symbol->address)
			continue;
		if (copy < other->copy)
			*other = (struct function){
				other->code, {}, symbol->name, copy, function.is_ifunc};
		return;
	}
	if (!symbol->size)
		function.code.end =
			binary_function_at(binary, symbol->address).end ?: symbol->address;
	vec_push(&found->all, function);
}

static char *overload_name(const struct function *function)
{
	size_t length = compiler_suffix(function->symbol) - function->symbol;

	return demangled(function->symbol, length, true) ?: xstrndup(function->symbol, length);
}

static int refuse_overloads(const struct binary *binary, const struct functions *found,
			    struct error *error)
{
	auto_free char *first = overload_name(found->all.items);
	auto_free char *list = xstrdup("");
	bool differ = false;

	vec_for_each(function, &found->all) {
		auto_free char *name = overload_name(function);
		auto_free char *safe = text_escape(name, NULL);
		auto_free char *line = xasprintf("\n    %s", safe);

		differ |= strcmp(name, first) != 0;
		if (function - found->all.items < MAX_LISTED) {
			auto_free char *before = list;

			list = xasprintf("%s%s", before, line);
		}
	}
	if (!differ)
		return 0;
	return error_set(error, -EINVAL,
			 "%zu functions in %s have this name; "
			 "give one with its parameters, in quotes:%s%s",
			 found->all.count, binary->path, list,
			 found->all.count > MAX_LISTED ? "\n    ..." : "");
}

int functions_find(struct binary *binary, const char *name, struct functions *found,
		   struct error *error)
{
	auto_with(query_free) struct name_query query = query_new(name);
	enum name_match best = MATCH_OLD_VERSION;

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols) {
		enum copy_kind copy;
		enum name_match match = match_symbol(symbol, &query, &copy);

		if (match > best)
			found->all.count = 0;
		if (match < best || found->all.count > PG_MAX_TRIGGERS)
			continue;
		best = match;
		add_function(binary, symbol, copy, found);
	}
	if (!found->all.count)
		return error_set(error, -EINVAL, "%s has no such function", binary->path);
	if (found->all.count > PG_MAX_TRIGGERS)
		return error_set(error, -EINVAL,
				 "over %d functions in %s have this name; give a mangled one",
				 PG_MAX_TRIGGERS, binary->path);
	vec_for_each(function, &found->all)
		function->cold = find_cold_part(binary, function);
	return refuse_overloads(binary, found, error);
}

/* Libraries give one function several such names on purpose: read, __read and __libc_read. */
static bool are_related(const char *name, const char *other)
{
	return strstr(name, other + strspn(other, "_")) || strstr(other, name + strspn(name, "_"));
}

static char *source_name(const char *symbol)
{
	const size_t length = compiler_suffix(symbol) - symbol;

	return demangled(symbol, length, false) ?: xstrndup(symbol, length);
}

char *function_folded_with(struct binary *binary, const struct function *function)
{
	auto_free char *name = source_name(function->symbol);

	vec_for_each(symbol, &binary->symbols) {
		if (!symbol_is_function(symbol) || symbol->address != function->code.start)
			continue;

		auto_free char *other = source_name(symbol->name);

		if (!are_related(name, other))
			return take(other);
	}
	return NULL;
}

void functions_free(struct functions *functions)
{
	vec_free(&functions->all);
}

void functions_offer(struct binary *binary, struct nearest *nearest)
{
	bool with_parameters = strchr(nearest->wanted, '(');

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols) {
		if (!symbol_is_function(symbol) || is_cold_part(symbol->name))
			continue;

		auto_free char *name = is_mangled(nearest->wanted)
					       ? xstrdup(symbol->name)
					       : function_name(symbol, with_parameters);
		const char *unqualified = strrchr(name, ':');

		if (unqualified && !with_parameters)
			nearest_offer_as(nearest, unqualified + 1, name);
		nearest_offer(nearest, name);
	}
}

struct inlining {
	uint64_t address;
	size_t calls;
};

static int count_instance(Dwarf_Die *instance, void *context)
{
	struct inlining *inlining = context;

	inlining->calls += dwarf_tag(instance) == DW_TAG_inlined_subroutine;
	return DWARF_CB_OK;
}

/* A function that was also inlined points to what all its copies share. */
static int inspect_function(Dwarf_Die *function, void *context)
{
	struct inlining *inlining = context;
	Dwarf_Attribute attribute;
	Dwarf_Die shared;

	if (dwarf_haspc(function, inlining->address) <= 0)
		return DWARF_CB_OK;
	if (dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &shared))
		dwarf_func_inline_instances(&shared, count_instance, inlining);
	return DWARF_CB_ABORT;
}

bool has_inlined_calls(struct binary *binary, const struct function *function)
{
	const uint64_t address = function->code.start;

	if (binary_is_go_code(binary, address))
		return go_table_inlines(binary_go_table(binary), function->symbol);

	const struct binary *source = binary->debug_file ?: binary;
	Dwarf *dwarf = source->status.st_size > MAX_FILE_SIZE ? NULL : binary_dwarf(binary);
	struct inlining inlining = {.address = address};
	Dwarf_CU *unit = NULL;
	Dwarf_Die root;

	while (dwarf && !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL))
		if (dwarf_haspc(&root, address) > 0)
			dwarf_getfuncs(&root, inspect_function, &inlining, 0);
	return inlining.calls;
}
