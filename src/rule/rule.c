#include "rule/rule.h"

#include <errno.h>
#include <string.h>

#include "base/nearest.h"
#include "base/text.h"
#include "rule/option_table.h"
#include "rule/quantity.h"
#include "rule/trigger.h"
#include "rule/value.h"

#define MAX_VALUE_LENGTH 32768

struct rule *rule_new(void)
{
	struct rule *rule = xcalloc(1, sizeof(*rule));

	rule->stack_bytes = DEFAULT_STACK_BYTES;
	return rule;
}

void rule_free(struct rule *rule)
{
	if (!rule)
		return;
	vec_for_each(trigger, &rule->triggers)
		trigger_free(trigger);
	vec_for_each(setting, &rule->settings)
		free(setting->value);
	vec_free(&rule->triggers);
	vec_free(&rule->settings);
	vec_free(&rule->pids);
	vec_free(&rule->events);
	vec_free(&rule->counts);
	free(rule->cgroup);
	free(rule->bpf_object);
	free(rule->label);
	free(rule->name);
	free(rule->bpffs);
	free(rule);
}

static struct setting *find_setting(const struct rule *rule, const char *name)
{
	vec_for_each(setting, &rule->settings)
		if (!strcmp(setting->option->name, name))
			return setting;
	return NULL;
}

const char *rule_get(const struct rule *rule, const char *name)
{
	const struct setting *setting = find_setting(rule, name);

	return setting ? setting->value ?: "" : NULL;
}

static int set_flag(struct rule *rule, const struct option_row *row, const char *value,
		    struct error *error)
{
	const bool was_yes = find_setting(rule, row->option.name);
	bool is_yes = true;
	const int err = value ? parse_flag(value, &is_yes, error) : 0;

	if (err)
		return err;
	if (was_yes && !is_yes)
		return error_set(error, -EINVAL, "given as both yes and no; keep one");
	if (is_yes && !was_yes)
		vec_push(&rule->settings, (struct setting){&row->option, NULL});
	return 0;
}

/* May respell *VALUE, so that equal values are described alike. */
static int store(struct rule *rule, const struct option_row *row, char **value, struct error *error)
{
	void *field = (char *)rule + row->offset;

	if (row->storage == STORE_PATH) {
		free(*(char **)field);
		*(char **)field = xstrdup(*value);
		return value_check_path(*value, error);
	}
	if (row->storage == STORE_BY_FUNCTION)
		return row->set(rule, *value, error);

	int err = parse_duration(*value, field, error);

	if (!err) {
		free(*value);
		*value = spell_duration(*(uint64_t *)field);
	}
	return err;
}

static int set_value(struct rule *rule, const struct option_row *row, const char *text,
		     struct error *error)
{
	const struct rule_option *option = &row->option;
	struct setting *earlier = find_setting(rule, option->name);
	auto_free char *value = text ? copy_trimmed(text, strlen(text)) : NULL;

	if (!value || !*value)
		return error_set(error, -EINVAL, "needs a value: %s", option->argument);
	if (strlen(value) > MAX_VALUE_LENGTH)
		return error_set(error, -EINVAL, "a value is limited to %d bytes",
				 MAX_VALUE_LENGTH);
	if (earlier && !(option->use & (OPTION_REPEATS | OPTION_OVERRIDES)))
		return error_set(error, -EINVAL, "given twice, as '%s' and '%s'; keep one",
				 earlier->value, value);

	int err = store(rule, row, &value, error);

	if (err)
		return err;
	if (earlier && option->use & OPTION_OVERRIDES) {
		free(earlier->value);
		earlier->value = take(value);
	} else {
		vec_push(&rule->settings, (struct setting){option, take(value)});
	}
	return 0;
}

int rule_set(struct rule *rule, const char *name, const char *value, struct error *error)
{
	struct nearest nearest = {.wanted = name};

	for (size_t i = 0; option_row_at(i); i++) {
		const struct option_row *row = option_row_at(i);

		if (strcasecmp(name, row->option.name) != 0) {
			nearest_offer(&nearest, row->option.name);
			continue;
		}

		auto_free char *meant = NULL;
		int err = value ? value_read(value, &meant, error) : 0;

		if (!err)
			err = row->option.argument ? set_value(rule, row, meant, error)
						   : set_flag(rule, row, meant, error);
		return err ? error_prefix(error, err, "--%s", row->option.name) : 0;
	}
	return error_set(error, -EINVAL, "unknown option '%s'%s", name, nearest_hint(&nearest));
}

char *rule_describe(const struct rule *rule)
{
	char *text = xstrdup("");

	for (size_t i = 0; option_row_at(i); i++) {
		const struct option_row *row = option_row_at(i);

		vec_for_each(setting, &rule->settings) {
			if (setting->option != &row->option)
				continue;

			auto_free char *value = setting->value ? shell_quote(setting->value) : NULL;
			auto_free char *before = text;

			text = xasprintf("%s%s--%s%s%s", before, *before ? " " : "",
					 row->option.name, value ? " " : "", value ?: "");
		}
	}
	return text;
}
