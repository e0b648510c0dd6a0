#include "gate/matching.h"

#include <bpf/bpf.h>

#include "os/limits.h"

static void configure_value(const struct expression *value, const struct plan *plan,
			    struct pg_config *config)
{
	const bool may_be_variable = config->probes_user_code && expression_needs_variable(value);

	config->follows_pointers |= value->load_count || may_be_variable;
	config->has_variables |= may_be_variable && plan->is_pending;
}

void matching_configure(const struct rule *rule, const struct target *target,
			const struct plan *plan, struct pg_config *config)
{
	config->follows_pointers = plan->variables.count;
	config->has_variables = plan_has_target_variables(plan);
	if (rule->label)
		configure_value(rule->label, plan, config);
	for (size_t i = 0; rule->has_key && i < ARRAY_SIZE(rule->keys); i++)
		configure_value(&rule->keys[i], plan, config);
	vec_for_each(trigger, &rule->triggers) {
		if (!trigger->probe->condition)
			continue;
		vec_for_each(predicate, &trigger->probe->condition->predicates) {
			configure_value(&predicate->value, plan, config);
			config->has_patterns |= predicate->compare == PG_MATCHES;
		}
	}
	if (config->request_capacity && plan->variables.count)
		config->request_filter = PG_FILTER_REQUESTS;
	config->cgroup_pattern_blocks = target->matches.automaton.blocks.count;
	config->cgroup_root_id = target->matches.root_id;
	config->awaits_programs = config->has_variables ||
				  (config->probes_user_code && target->kind == TARGET_CGROUP);
}

static int give_block(const struct gate_object *object, uint64_t key,
		      const struct pg_pattern *block, struct error *error)
{
	const int status = bpf_map_update_elem(bpf_map__fd(object->bpf->maps.pg_patterns), &key,
					       block, BPF_ANY);

	return status ? error_with_remedy(error, status, "cannot give a pattern to BPF") : 0;
}

static int give_patterns(const struct gate_object *object, const struct condition *condition,
			 struct error *error)
{
	int status = 0;

	vec_for_each(predicate, &condition->predicates) {
		auto_with(automaton_free) struct automaton automaton = {0};

		if (status || predicate->compare != PG_MATCHES)
			continue;
		automaton_add(&automaton, predicate->text, false);
		status = give_block(object, pattern_key(predicate->text), automaton.blocks.items,
				    error);
	}
	return status;
}

static int give_cgroups(const struct gate_object *object, const struct target *target,
			struct notifier *notifier, struct error *error)
{
	const struct automaton *automaton = &target->matches.automaton;
	const int cgroups = bpf_map__fd(object->bpf->maps.pg_cgroups);
	int status = 0;

	for (size_t i = 0; i < automaton->blocks.count && !status; i++)
		status = give_block(object, i, &automaton->blocks.items[i], error);
	status = status ?: cgroup_set_fill(&target->matches, cgroups, error);
	if (!status && bpf_map_get_next_key(cgroups, NULL, &(uint64_t){0})) {
		auto_free char *pattern = text_escape(target->cgroup_path, NULL);

		notify(notifier, "no cgroup matches %s yet; any that is made later is covered",
		       pattern);
	}
	return status;
}

int matching_fill(const struct gate_object *object, const struct rule *rule,
		  const struct target *target, struct notifier *notifier, struct error *error)
{
	int status = target_is_pattern(target) ? give_cgroups(object, target, notifier, error) : 0;

	vec_for_each(trigger, &rule->triggers)
		if (!status && trigger->probe->condition)
			status = give_patterns(object, trigger->probe->condition, error);
	return status;
}
