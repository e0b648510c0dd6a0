#include "probe/values.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "arch/registers.h"
#include "base/nearest.h"
#include "rule/automaton.h"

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
			value.operand.source = pointer == PG_POINTER_USER ? PG_SOURCE_USER_MEMORY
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
	if (trigger->role == TRIGGER_OPEN && rule->label && expression_reads(rule->label, name))
		return true;
	if (rule->has_key && expression_reads(&rule->keys[trigger->role], name))
		return true;
	if (!trigger->probe->condition)
		return false;
	vec_for_each(predicate, &trigger->probe->condition->predicates)
		if (expression_reads(&predicate->value, name))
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

/* What the names in one place's expressions can mean. */
struct binder {
	const struct values *values;
	const struct variable_scope *scope;
	struct error *error;
};

/* ERROR has said where no variable of that name was found, with STATUS, unless that is 0. */
static int refuse_unknown(const struct binder *binder, const char *name, int status)
{
	auto_free char *searched = status ? xasprintf(", and %s", binder->error->text) : NULL;
	struct nearest nearest = {.wanted = name};
	char names[1024] = "";
	size_t used = 0;

	vec_for_each(value, &binder->values->all) {
		if (value->problem || used >= sizeof(names))
			continue;
		if (strncmp(name, "arg", 3) != 0)
			nearest_offer(&nearest, value->name);
		if (strcmp(value->name, comm.name) != 0)
			used += snprintf(names + used, sizeof(names) - used, "%s, ", value->name);
	}
	nearest_offer(&nearest, comm.name);
	/* A daemon waits for the target to run, but not for a slip of the pen. */
	return error_set(binder->error, status == -ENOENT && !nearest.count ? -ENOENT : -EINVAL,
			 "no '%s' here, only %scomm%s%s", name, names, searched ?: "",
			 nearest_hint(&nearest));
}

static const struct value *find_value(const struct values *values, const char *name)
{
	vec_for_each(value, &values->all)
		if (!strcmp(value->name, name))
			return value;
	return strcmp(name, comm.name) != 0 ? NULL : &comm;
}

static bool is_text(const struct pg_operand *operand)
{
	return operand->source >= PG_SOURCE_COMM || operand->pointer;
}

static void add_load(struct pg_operand *operand, struct number_type type)
{
	operand->offsets[operand->load_count++] = operand->addend;
	operand->addend = 0;
	operand->size = type.size;
	operand->is_signed = type.is_signed;
}

static bool is_number_size(uint64_t size)
{
	return size <= 8 && __builtin_popcountll(size) == 1;
}

/* As in C, an array stands for its address. So does a struct, where one is wanted. */
static int read_variable(const struct expression *expression, const struct variable *variable,
			 struct value *value, struct error *error)
{
	const struct variable_type *type = &variable->type;
	const bool wants_address = expression->load_count || expression->as_text;
	const bool is_block = type->form == VARIABLE_AGGREGATE ||
			      (type->form == VARIABLE_UNTYPED && type->size != WORD_BYTES);
	const bool is_cast = !wants_address && expression->type.size;

	*value = (struct value){.operand = variable->address,
				.pointer = variable->address.loads_from,
				.is_string = type->is_string && !is_cast};
	if (expression->takes_address || (is_block && (wants_address || value->is_string)))
		return 0;
	if (type->form == VARIABLE_FLOAT && !is_cast)
		return error_set(error, -EINVAL,
				 "'%s' is a floating-point number, and values are whole ones; "
				 "a cast such as (u64) reads its bits",
				 expression->name);
	if (is_number_size(type->size))
		add_load(&value->operand, (struct number_type){type->size, type->is_signed});
	else if (is_cast)
		add_load(&value->operand, expression->type);
	else
		return error_set(error, -EINVAL,
				 "'%s' is a variable of %" PRIu64 " bytes, not a number; read a "
				 "part of it, as in *(u32 *)(&NAME + 8), or its text with str()",
				 expression->name, type->size);
	return 0;
}

/* Sets *VALUE to what the expression's name stands for. */
static int look_up(const struct binder *binder, const struct expression *expression,
		   struct value *value)
{
	const char *name = expression->name;
	const struct value *own = expression->is_variable ? NULL : find_value(binder->values, name);
	struct variable variable;

	if (own && own->problem)
		return error_set(binder->error, -EINVAL, "'%s' %s", name, own->problem);
	if (own && expression->takes_address)
		return error_set(binder->error, -EINVAL,
				 "'%s' is a value of the probe and has no address; drop the &",
				 name);
	if (own) {
		*value = *own;
		return 0;
	}
	if (!expression_needs_variable(expression))
		return refuse_unknown(binder, name, 0);

	const int status = binder->scope->find(binder->scope, name, &variable, binder->error);

	if ((status == -ESRCH || status == -ENOENT) && !expression->is_variable)
		return refuse_unknown(binder, name, status);
	if (status)
		return status == -ESRCH ? -EINVAL : status;
	return read_variable(expression, &variable, value, binder->error);
}

/* Makes *VALUE the expression's. With WANTS_TEXT, one that is declared as a string is its text. */
static int bind_value(const struct binder *binder, const struct expression *expression,
		      bool wants_text, struct value *value)
{
	const int status = look_up(binder, expression, value);
	struct pg_operand *operand = &value->operand;
	const bool is_plain =
		!expression->load_count && !expression->type.size && !expression->offsets[0];

	if (status || (is_text(operand) && is_plain))
		return status;
	if (is_text(operand))
		return error_set(binder->error, -EINVAL,
				 "'%s' is text, not a number or an address; to match a part of it, "
				 "use ~ with a pattern",
				 expression->name);

	const bool as_text = expression->as_text || (wants_text && value->is_string && is_plain);

	if ((as_text || expression->load_count) && operand->size != WORD_BYTES)
		return error_set(binder->error, -EINVAL,
				 "'%s' is a number of %u bytes, not an address", expression->name,
				 operand->size);
	operand->loads_from = value->pointer;
	for (unsigned int i = 0; i <= expression->load_count; i++) {
		if (i)
			add_load(operand, (struct number_type){WORD_BYTES, true});
		operand->addend = (int64_t)((uint64_t)operand->addend + expression->offsets[i]);
	}
	if (expression->type.size && expression->type.size <= operand->size) {
		operand->size = expression->type.size;
		operand->is_signed = expression->type.is_signed;
	}
	operand->pointer = as_text ? value->pointer : PG_POINTER_NONE;
	value->is_argument &= is_plain;
	return 0;
}

/* The term compares without sign, but its number is negative. */
static int reconcile_signs(bool is_argument, const char *typed, struct pg_term *term,
			   struct error *error)
{
	if (term->compare == PG_ANY_BIT)
		return 0;
	if (is_argument) {
		bool holds = term->compare == PG_NOT_EQUAL || term->compare == PG_GREATER ||
			     term->compare == PG_GREATER_EQUAL;

		term->compare = holds ? PG_GREATER_EQUAL : PG_LESS;
		term->number = 0;
		return 0;
	}
	if (term->compare != PG_EQUAL && term->compare != PG_NOT_EQUAL)
		return error_set(error, -EINVAL, "'%s' is unsigned, and so never negative", typed);
	/* As in C, where an unsigned "fd == -1" holds for all ones. */
	if (term->operand.size < 8)
		term->number &= (1LL << (8 * term->operand.size)) - 1;
	return 0;
}

/* The bytes of the shortest text that it can hold for. */
static size_t least_length(const struct predicate *predicate)
{
	auto_with(automaton_free) struct automaton automaton = {0};

	if (predicate->compare != PG_MATCHES)
		return strlen(predicate->text);
	automaton_add(&automaton, predicate->text, false);
	return automaton.bits - 1;
}

static int compile_predicate(const struct binder *binder, const struct predicate *predicate,
			     const char *typed, struct pg_term *term)
{
	struct error *error = binder->error;
	struct value value;
	const int err = bind_value(binder, &predicate->value, predicate->is_text, &value);

	if (err)
		return err;
	term->operand = value.operand;
	if (is_text(&term->operand) && !predicate->is_text)
		return error_set(error, -EINVAL, "'%s' is text; compare it with \"quoted text\"",
				 typed);
	if (!is_text(&term->operand) && predicate->is_text)
		return error_set(error, -EINVAL,
				 "'%s' is a number; if it points at text, write str(%s)", typed,
				 typed);
	if (term->operand.source == PG_SOURCE_COMM && least_length(predicate) >= PG_COMM_SIZE)
		return predicate->compare == PG_MATCHES
			       ? error_set(error, -EINVAL,
					   "the kernel cuts comm to %d bytes; match its start",
					   PG_COMM_SIZE - 1)
			       : error_set(error, -EINVAL,
					   "the kernel cuts comm to %d bytes; write \"%.*s\"",
					   PG_COMM_SIZE - 1, PG_COMM_SIZE - 1, predicate->text);
	term->compare = predicate->compare;
	term->number = predicate->compare == PG_MATCHES ? (int64_t)pattern_key(predicate->text)
							: predicate->number;
	memcpy(term->text, predicate->text, sizeof(term->text));
	if (predicate->is_negative && !term->operand.is_signed)
		return reconcile_signs(value.is_argument, typed, term, error);
	return 0;
}

static uint8_t shifted(uint8_t jump, size_t by)
{
	return jump == PG_ACCEPT || jump == PG_REJECT ? jump : jump + by;
}

static int compile_condition(const struct binder *binder, const struct condition *condition,
			     struct place *place)
{
	size_t first = place->terms.count;

	if (first + condition->predicates.count > PG_MAX_TERMS)
		return error_set(binder->error, -EINVAL,
				 "this condition is limited to %zu comparisons",
				 PG_MAX_TERMS - first);
	vec_for_each(term, &place->terms) {
		term->if_true = term->if_true == PG_ACCEPT ? first : term->if_true;
		term->if_false = term->if_false == PG_ACCEPT ? first : term->if_false;
	}
	vec_for_each(predicate, &condition->predicates) {
		struct pg_term term = {
			.if_true = shifted(predicate->if_true, first),
			.if_false = shifted(predicate->if_false, first),
		};
		const struct text_span span = predicate->value.span;
		auto_free char *typed = xstrndup(condition->text + span.start, span.length);
		const int err = compile_predicate(binder, predicate, typed, &term);

		if (err) {
			error_underline(binder->error, condition->text, span);
			return err;
		}
		vec_push(&place->terms, term);
	}
	return 0;
}

/* A label or a key, which OPTION gave. */
static int compile_value(const struct binder *binder, const struct expression *expression,
			 const char *option, struct pg_operand *operand)
{
	struct value value;
	const int err = bind_value(binder, expression, true, &value);

	if (err)
		return error_prefix(binder->error, err, "%s", option);
	if (!value.is_absent)
		*operand = value.operand;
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

int values_compile(const struct values *values, const struct variable_scope *scope,
		   const struct rule *rule, struct place *place, struct error *error)
{
	const struct binder binder = {values, scope, error};
	const struct trigger *trigger = &rule->triggers.items[place->trigger];
	const struct condition *condition = trigger->probe->condition;
	int err = condition ? compile_condition(&binder, condition, place) : 0;

	if (!err && rule->has_key)
		err = compile_value(&binder, &rule->keys[trigger->role], "--key", &place->key);
	if (!err && rule->label && trigger->role == TRIGGER_OPEN)
		err = compile_value(&binder, rule->label, "--label", &place->label);
	return err;
}
