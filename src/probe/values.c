#include "probe/values.h"

#include <errno.h>
#include <string.h>

#include "arch/registers.h"
#include "base/nearest.h"

/* Why a value cannot be used. Each follows its name in a message. */
#define NOT_YET_KNOWN                                                                              \
	"is not known at entry, where a span's condition and label apply; "                        \
	"it needs a uretprobe or kretprobe"
#define GONE "is gone when the function returns; use it on the probe at entry"

static const struct value comm = {.name = "comm", .operand.source = PG_SOURCE_COMM};

void values_free(struct values *values)
{
	vec_free(&values->all);
}

void values_add_argument(struct values *values, int index, struct value value)
{
	if (index < 0)
		snprintf(value.name, sizeof(value.name), "retval");
	else
		snprintf(value.name, sizeof(value.name), "arg%d", index);
	value.is_argument = true;
	value.operand.is_signed |= value.operand.size == 8;
	vec_push(&values->all, value);
}

static struct pg_operand in_register(int number)
{
	return (struct pg_operand){
		.source = PG_SOURCE_CONTEXT, .base = register_offset(number), .size = WORD_BYTES};
}

void values_at_entry(const struct entry_site *entry, enum pg_pointer pointer, struct values *values)
{
	const int *passed = entry->is_go ? arch_go_arguments : arch_arguments;
	int count = entry->is_go ? GO_REGISTER_ARGUMENTS : REGISTER_ARGUMENTS;

	for (int i = 0; i < (entry->is_go ? count : MAX_ARGUMENTS); i++) {
		struct value value = {.operand = in_register(REGISTER_SP), .pointer = pointer};

		if (i < count) {
			uint8_t moved = entry->moved_to[passed[i]];

			value.operand = in_register(moved ? moved - 1 : passed[i]);
		} else {
			value.operand.source = pointer == PG_POINTER_USER_TEXT
						       ? PG_SOURCE_USER_MEMORY
						       : PG_SOURCE_KERNEL_MEMORY;
			value.operand.value = CALL_PUSHED_BYTES + (int64_t)WORD_BYTES * (i - count);
		}
		values_add_argument(values, i, value);
	}
	values_add_argument(values, -1, (struct value){.problem = NOT_YET_KNOWN});
}

void values_at_return(enum pg_pointer pointer, struct values *values)
{
	values_add_argument(
		values, -1,
		(struct value){.operand = in_register(REGISTER_RESULT), .pointer = pointer});
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		values_add_argument(values, i, (struct value){.problem = GONE});
}

bool trigger_reads(const struct rule *rule, const struct trigger *trigger, const char *name)
{
	if (trigger->role == TRIGGER_OPEN && rule->label && !strcmp(rule->label->name, name))
		return true;
	if (rule->has_key && !strcmp(rule->keys[trigger->role].name, name))
		return true;
	if (!trigger->probe->condition)
		return false;
	vec_for_each(comparison, &trigger->probe->condition->comparisons)
		if (!strcmp(comparison->value.name, name))
			return true;
	return false;
}

unsigned int trigger_arguments(const struct rule *rule, const struct trigger *trigger)
{
	unsigned int arguments = 0;

	for (unsigned int i = 0; i < MAX_ARGUMENTS; i++) {
		char name[8];

		snprintf(name, sizeof(name), "arg%u", i);
		arguments |= (unsigned int)trigger_reads(rule, trigger, name) << i;
	}
	return arguments;
}

static void refuse_unknown(const struct values *values, const char *name, struct error *error)
{
	struct nearest nearest = {.wanted = name};
	char names[1024] = "";
	size_t used = 0;

	vec_for_each(value, &values->all) {
		if (value->problem || used >= sizeof(names))
			continue;
		if (strncmp(name, "arg", 3) != 0)
			nearest_offer(&nearest, value->name);
		if (strcmp(value->name, comm.name) != 0)
			used += snprintf(names + used, sizeof(names) - used, "%s, ", value->name);
	}
	nearest_offer(&nearest, comm.name);
	error_set(error, -EINVAL, "no '%s' here, only %scomm%s", name, names,
		  nearest_hint(&nearest));
}

static const struct value *find_value(const struct values *values, const char *name,
				      struct error *error)
{
	vec_for_each(value, &values->all) {
		if (strcmp(value->name, name) != 0)
			continue;
		if (!value->problem)
			return value;
		error_set(error, -EINVAL, "'%s' %s", name, value->problem);
		return NULL;
	}
	if (!strcmp(name, comm.name))
		return &comm;
	refuse_unknown(values, name, error);
	return NULL;
}

static bool is_text(const struct pg_operand *operand)
{
	return operand->source >= PG_SOURCE_COMM || operand->pointer;
}

static int bind_value(const struct value *value, bool as_text, struct pg_operand *operand,
		      struct error *error)
{
	*operand = value->operand;
	if (!as_text || is_text(operand))
		return 0;
	if (operand->size != 8)
		return error_set(error, -EINVAL, "'%s' is a number of %u bytes, not an address",
				 value->name, operand->size);
	operand->pointer = value->pointer;
	return 0;
}

/* The term compares without sign, but its number is negative. */
static int reconcile_signs(const struct value *value, struct pg_term *term, struct error *error)
{
	if (term->compare == PG_ANY_BIT)
		return 0;
	if (value->is_argument) {
		bool holds = term->compare == PG_NOT_EQUAL || term->compare == PG_GREATER ||
			     term->compare == PG_GREATER_EQUAL;

		term->compare = holds ? PG_GREATER_EQUAL : PG_LESS;
		term->number = 0;
		return 0;
	}
	if (term->compare != PG_EQUAL && term->compare != PG_NOT_EQUAL)
		return error_set(error, -EINVAL, "'%s' is unsigned, and so never negative",
				 value->name);
	/* As in C, where an unsigned "fd == -1" holds for all ones. */
	if (term->operand.size < 8)
		term->number &= (1LL << (8 * term->operand.size)) - 1;
	return 0;
}

static int compile_comparison(const struct values *values, const struct comparison *comparison,
			      struct pg_term *term, struct error *error)
{
	const struct value *value = find_value(values, comparison->value.name, error);

	if (!value)
		return -EINVAL;

	bool as_text = comparison->value.as_text || (value->is_string && comparison->is_text);
	int err = bind_value(value, as_text, &term->operand, error);

	if (err)
		return err;
	if (is_text(&term->operand) && !comparison->is_text)
		return error_set(error, -EINVAL, "'%s' is text; compare it with \"quoted text\"",
				 value->name);
	if (!is_text(&term->operand) && comparison->is_text)
		return error_set(error, -EINVAL,
				 "'%s' is a number; if it points at text, write str(%s)",
				 value->name, value->name);
	if (term->operand.source == PG_SOURCE_COMM && strlen(comparison->text) >= PG_COMM_SIZE)
		return error_set(error, -EINVAL, "the kernel cuts comm to %d bytes; write \"%.*s\"",
				 PG_COMM_SIZE - 1, PG_COMM_SIZE - 1, comparison->text);
	term->compare = comparison->compare;
	term->number = comparison->number;
	memcpy(term->text, comparison->text, sizeof(term->text));
	if (comparison->is_negative && !term->operand.is_signed)
		return reconcile_signs(value, term, error);
	return 0;
}

static uint8_t shifted(uint8_t jump, size_t by)
{
	return jump == PG_ACCEPT || jump == PG_REJECT ? jump : jump + by;
}

static int compile_condition(const struct values *values, const struct condition *condition,
			     struct place *place, struct error *error)
{
	size_t first = place->terms.count;

	if (first + condition->comparisons.count > PG_MAX_TERMS)
		return error_set(error, -EINVAL, "this condition is limited to %zu comparisons",
				 PG_MAX_TERMS - first);
	vec_for_each(term, &place->terms) {
		term->if_true = term->if_true == PG_ACCEPT ? first : term->if_true;
		term->if_false = term->if_false == PG_ACCEPT ? first : term->if_false;
	}
	vec_for_each(comparison, &condition->comparisons) {
		struct pg_term term = {
			.if_true = shifted(comparison->if_true, first),
			.if_false = shifted(comparison->if_false, first),
		};

		if (compile_comparison(values, comparison, &term, error))
			return error_underline(error, condition->text, comparison->value.span);
		vec_push(&place->terms, term);
	}
	return 0;
}

static int compile_key(const struct values *values, const struct expression *key,
		       struct place *place, struct error *error)
{
	const struct value *value = find_value(values, key->name, error);

	if (!value || bind_value(value, key->as_text || value->is_string, &place->key, error))
		return error_prefix(error, -EINVAL, "--key");
	return 0;
}

int values_check_keys(const struct place *one, const struct place *other, struct error *error)
{
	if (!one->key.source || !other->key.source || is_text(&one->key) == is_text(&other->key))
		return 0;
	return error_set(error, -EINVAL,
			 "--key is text at one probe and a number at another, so they would never "
			 "match; write str() around both, or choose other values");
}

int values_compile(const struct values *values, const struct rule *rule, struct place *place,
		   struct error *error)
{
	const struct trigger *trigger = &rule->triggers.items[place->trigger];
	const struct condition *condition = trigger->probe->condition;
	int err = condition ? compile_condition(values, condition, place, error) : 0;

	if (!err && rule->has_key)
		err = compile_key(values, &rule->keys[trigger->role], place, error);
	if (err || !rule->label || trigger->role != TRIGGER_OPEN)
		return err;

	const struct value *value = find_value(values, rule->label->name, error);

	if (!value ||
	    bind_value(value, rule->label->as_text || value->is_string, &place->label, error))
		return error_prefix(error, -EINVAL, "--label");
	if (value->is_absent)
		place->label = (struct pg_operand){};
	return 0;
}
