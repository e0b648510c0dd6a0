/* What the tests of rules and probes share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <libgen.h>
#include <string.h>

#include "elf/binary.h"
#include "os/files.h"
#include "probe/plan.h"
#include "probe/resolve.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The results of the last call, kept until the next. */
static struct {
	struct rule *rule;
	struct plan *plan;
	struct error error;
} last;

static inline int forget_last(void **state)
{
	(void)state;
	plan_free(take(last.plan));
	rule_free(take(last.rule));
	last.error.text[0] = '\0';
	return 0;
}

/* OPTIONS are "NAME=VALUE" or "NAME". The target is a command unless they name another. */
static inline int make_rule(const char *const *options)
{
	forget_last(NULL);
	last.rule = rule_new();
	for (; *options; options++) {
		const char *equals = strchrnul(*options, '=');
		auto_free char *name = xstrndup(*options, equals - *options);
		int err = rule_set(last.rule, name, *equals ? equals + 1 : NULL, &last.error);

		if (err)
			return err;
	}
	if (!last.rule->target && !rule_get(last.rule, "cgroup") && !rule_get(last.rule, "all"))
		last.rule->target = TARGET_COMMAND;
	return rule_finish(last.rule, &last.error);
}

static inline void assert_done(int err)
{
	if (err)
		fail_msg("%s", last.error.text);
}

static inline void assert_holds(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static inline void assert_refused(int err, const char *part)
{
	assert_holds(last.error.text, part);
	assert_int_equal(err, -EINVAL);
}

/* The path of a workload, which is built beside the tests. Valid until the next call. */
static inline const char *workload(const char *name)
{
	static char path[4096];
	auto_free char *self = file_link("/proc/self/exe");

	snprintf(path, sizeof(path), "%s/workloads/%s", dirname(dirname(self)), name);
	return path;
}

static inline int make_plan_for(const struct probe_target *target, const char *const *options)
{
	assert_done(make_rule(options));
	return plan_resolve(last.rule, target, &last.plan, &last.error);
}

static inline int make_plan(const char *command, const char *const *options)
{
	return make_plan_for(&(struct probe_target){.command = command}, options);
}

static inline uint64_t offset_of_symbol(const char *path, const char *name)
{
	auto_with(cleanup_binary) struct binary *binary = binary_new(untrusted_open(path), path, 0);

	assert_non_null(binary);
	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols)
		if (symbol->is_defined && !strcmp(symbol->name, name))
			return binary_offset(binary, symbol->address, PF_X);
	fail_msg("%s has no %s", path, name);
	return 0;
}

static inline const struct place *place_at(size_t index)
{
	assert_in_range(index + 1, 1, last.plan->places.count);
	return &last.plan->places.items[index];
}

static inline size_t count_places(enum place_kind kind, enum place_use use)
{
	size_t count = 0;

	vec_for_each(place, &last.plan->places)
		count += place->kind == kind && place->use == use;
	return count;
}

#define TEST(function) cmocka_unit_test_teardown(function, forget_last)
#define UNUSED __attribute__((unused))
