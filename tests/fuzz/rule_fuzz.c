/* Each line of the input is a rule's "NAME=VALUE", and is also tried as a USDT operand. */
#include <assert.h>
#include <string.h>

#include "probe/usdt.h"
#include "rule/trigger.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool jumps_forward(uint8_t jump, size_t from, size_t count)
{
	return jump == PG_ACCEPT || jump == PG_REJECT || (jump > from && jump < count);
}

/* Any name is one, of a type that its first letter chooses, in a library. */
static int find_variable(const struct variable_scope *scope, const char *name,
			 struct variable *variable, struct error *error)
{
	(void)scope;
	(void)error;
	*variable = (struct variable){{.source = PG_SOURCE_CONTEXT,
				       .size = 8,
				       .load_count = 1,
				       .loads_from = PG_POINTER_USER},
				      {*name & 3, 1U << (*name >> 2 & 7), *name & 1, *name & 32}};
	return 0;
}

/* The BPF side relies on these. */
static void compile_triggers(const struct rule *rule)
{
	auto_with(values_free) struct values values = {};
	struct error error;

	values_at_entry(&(struct entry_site){}, PG_POINTER_USER, &values);
	for (size_t i = 0; i < rule->triggers.count; i++) {
		struct place place = {.trigger = i};
		int err = values_compile(&values, &(struct variable_scope){find_variable}, rule,
					 &place, &error);

		assert(place.terms.count <= PG_MAX_TERMS);
		for (size_t n = 0; !err && n < place.terms.count; n++) {
			const struct pg_term *term = &place.terms.items[n];

			assert(jumps_forward(term->if_true, n, place.terms.count));
			assert(jumps_forward(term->if_false, n, place.terms.count));
			assert(!term->text[PG_TEXT_SIZE - 1]);
			assert(term->operand.load_count <= PG_MAX_LOADS);
		}
		vec_free(&place.terms);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	struct binary no_symbols = {.has_symbols = true};
	struct rule *rule = rule_new();
	struct error error;
	char *rest = text;

	for (char *line; (line = strtok_r(rest, "\n", &rest));) {
		const char *name = strsep(&line, "=");
		struct pg_operand operand;

		usdt_parse_operand(&no_symbols, 0, name, &operand);
		rule_set(rule, name, line, &error);
	}
	if (!rule_finish(rule, &error))
		assert(rule->events.count && rule->target);
	compile_triggers(rule);
	free(rule_describe(rule));
	rule_free(rule);
	return 0;
}
