/* The values that a place offers, and a trigger's condition and label compiled against them. */
#pragma once

#include "elf/variable.h"
#include "probe/code/entry.h"
#include "probe/plan.h"
#include "rule/rule.h"

#define MAX_ARGUMENTS 12

struct value {
	char name[64];
	struct pg_operand operand;
	enum pg_pointer pointer; /* where str() would read */
	bool is_string;		 /* declared as a pointer to char, so str() is implied */
	bool is_argument;	 /* argN or retval, which compare as signed 64-bit numbers */
	bool is_absent;		 /* here, though other places of the trigger have it */
	const char *problem;	 /* why it cannot be used, or NULL */
};

struct values {
	VEC(struct value) all;
};

struct variable {
	struct pg_operand address;
	struct variable_type type;
};

/* Where the names that a place does not offer are looked up. */
struct variable_scope {
	/* Fails with -ESRCH and the words for what it searched if there is no such variable. */
	int (*find)(const struct variable_scope *scope, const char *name, struct variable *variable,
		    struct error *error);
};

void values_free(struct values *values);
/* Adds VALUE as argN, or as retval when INDEX is negative. */
void values_add_argument(struct values *values, int index, struct value value);
/* The arguments of a call at its ENTRY, and its result at a return. */
void values_at_entry(const struct entry_site *entry, enum pg_pointer pointer,
		     struct values *values);
void values_at_return(enum pg_pointer pointer, struct values *values);
/* Appends the condition to the place's terms, and sets its label and key. */
int values_compile(const struct values *values, const struct variable_scope *scope,
		   const struct rule *rule, struct place *place, struct error *error);
/* Fails if the keys of two places cannot be equal. */
int values_check_keys(const struct place *one, const struct place *other, struct error *error);

/* Bit N is set when the condition, label or key of TRIGGER reads argN. */
unsigned int trigger_arguments(const struct rule *rule, const struct trigger *trigger);
bool trigger_reads(const struct rule *rule, const struct trigger *trigger, const char *name);
