/* Which rules are told of which processes. */
#include "os/clock.h"
#include "base/memory.h"
#include "target/membership.h"
#include "seeded.h"

/* Above the kernel's highest. */
#define DEAD_PID 5000000

/* Its target is a command that has not forked, so that a scan finds only the root. */
struct rule_under_test {
	struct subscriber subscriber;
	struct target target;
	size_t told;
};

static void tell(struct subscriber *subscriber, const struct tracking *tracking)
{
	(void)tracking;
	container_of(subscriber, struct rule_under_test, subscriber)->told++;
}

static void begin(struct lineage *lineage, struct rule_under_test *rule, pid_t root)
{
	*rule = (struct rule_under_test){.subscriber = {.target = &rule->target, .tell = tell},
					 .target = {.kind = TARGET_COMMAND, .members_fd = -1}};
	vec_push(&rule->target.roots.pids, root);
	lineage_add(lineage, &rule->subscriber);
	lineage_scan(lineage, &rule->subscriber, 10);
}

static void end(struct lineage *lineage, struct rule_under_test *rule)
{
	lineage_remove(lineage, &rule->subscriber);
	pid_list_free(&rule->target.roots);
}

/* RULE is the one whose target has the parent, or NULL. */
static void be_born(struct lineage *lineage, const struct rule_under_test *rule, uint32_t pid,
		    uint64_t time)
{
	const struct tracking fork = {
		.kind = TRACKING_FORK, .time = time, .pid = pid, .parent_pid = 2};

	lineage_track(lineage, &fork);
	if (rule)
		lineage_arrive(lineage, rule->subscriber.id, &fork);
}

static bool hears_of(struct lineage *lineage, const struct rule_under_test *rule, uint32_t pid)
{
	const size_t before = rule->told;

	lineage_track(lineage, &(struct tracking){.kind = TRACKING_MMAP, .pid = pid});
	return rule->told != before;
}

static void a_reused_pid_belongs_to_its_new_owner(void **state)
{
	struct lineage lineage = {0};
	struct rule_under_test one, other;

	(void)state;
	begin(&lineage, &one, DEAD_PID);
	begin(&lineage, &other, DEAD_PID + 1);
	/* The scan was later than this, and saw its child. */
	be_born(&lineage, NULL, DEAD_PID, 5);
	assert_true(hears_of(&lineage, &one, DEAD_PID));
	be_born(&lineage, NULL, DEAD_PID, 20);
	assert_false(hears_of(&lineage, &one, DEAD_PID));
	be_born(&lineage, &one, DEAD_PID, 30);
	assert_true(hears_of(&lineage, &one, DEAD_PID));
	be_born(&lineage, &other, DEAD_PID, 40);
	assert_false(hears_of(&lineage, &one, DEAD_PID));
	assert_true(hears_of(&lineage, &other, DEAD_PID));
	end(&lineage, &one);
	end(&lineage, &other);
	assert_int_equal(lineage.members.count, 0);
	lineage_free(&lineage);
}

static void after_a_loss_the_members_are_found_again(void **state)
{
	struct lineage lineage = {0};
	struct rule_under_test rule;

	(void)state;
	begin(&lineage, &rule, getpid());
	be_born(&lineage, &rule, DEAD_PID, 20);
	rule.target.roots.pids.items[0] = DEAD_PID + 1;
	lineage_track(&lineage, &(struct tracking){.kind = TRACKING_LOST});
	assert_int_equal(rule.told, 2);
	assert_true(hears_of(&lineage, &rule, DEAD_PID + 1));
	assert_false(hears_of(&lineage, &rule, getpid()));
	/* Its last records may follow the loss. */
	assert_true(hears_of(&lineage, &rule, DEAD_PID));
	end(&lineage, &rule);
	lineage_free(&lineage);
}

static void the_dead_do_not_pile_up(void **state)
{
	struct lineage lineage = {0};
	struct rule_under_test rule;

	(void)state;
	begin(&lineage, &rule, getpid());
	for (uint32_t i = 0; i < 10000; i++) {
		auto_with(pid_list_free) struct pid_list dead = {0};

		be_born(&lineage, &rule, DEAD_PID + i, 20);
		lineage_find_dead(&lineage, &dead);
		lineage_forget(&lineage, &dead, now_ns());
	}
	assert_in_range(lineage.members.count, 1, 1000);
	assert_true(hears_of(&lineage, &rule, getpid()));
	end(&lineage, &rule);
	lineage_free(&lineage);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reused_pid_belongs_to_its_new_owner),
		cmocka_unit_test(after_a_loss_the_members_are_found_again),
		cmocka_unit_test(the_dead_do_not_pile_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
