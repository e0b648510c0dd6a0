/* Which rules are told of which processes. */
#include "os/clock.h"
#include "base/memory.h"
#include "target/membership.h"
#include "seeded.h"

/* Above the kernel's highest. */
#define DEAD_PID 5000000

/* Its target is a command that has not forked. */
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

static void begin(struct membership *membership, struct rule_under_test *rule, pid_t root)
{
	*rule = (struct rule_under_test){.subscriber = {.target = &rule->target, .tell = tell},
					 .target = {.kind = TARGET_COMMAND, .members_fd = -1}};
	vec_push(&rule->target.roots.pids, root);
	membership_add(membership, &rule->subscriber);
	membership_reset(membership, &rule->subscriber, &rule->target.roots, 10);
}

static void end(struct membership *membership, struct rule_under_test *rule)
{
	membership_remove(membership, &rule->subscriber);
	pid_list_free(&rule->target.roots);
}

/* RULE is the one whose target has the parent, or NULL. */
static void be_born(struct membership *membership, const struct rule_under_test *rule, uint32_t pid,
		    uint64_t time)
{
	const struct tracking fork = {
		.kind = TRACKING_FORK, .time = time, .pid = pid, .parent_pid = 2};

	membership_track(membership, &fork);
	if (rule)
		membership_arrive(membership, rule->subscriber.id, &fork);
}

static bool hears_of(struct membership *membership, const struct rule_under_test *rule,
		     uint32_t pid)
{
	const size_t before = rule->told;

	membership_track(membership, &(struct tracking){.kind = TRACKING_MMAP, .pid = pid});
	return rule->told != before;
}

static void a_reused_pid_belongs_to_its_new_owner(void **state)
{
	struct membership membership = {0};
	struct rule_under_test one, other;

	(void)state;
	begin(&membership, &one, DEAD_PID);
	begin(&membership, &other, DEAD_PID + 1);
	/* The scan was later than this, and saw its child. */
	be_born(&membership, NULL, DEAD_PID, 5);
	assert_true(hears_of(&membership, &one, DEAD_PID));
	be_born(&membership, NULL, DEAD_PID, 20);
	assert_false(hears_of(&membership, &one, DEAD_PID));
	be_born(&membership, &one, DEAD_PID, 30);
	assert_true(hears_of(&membership, &one, DEAD_PID));
	be_born(&membership, &other, DEAD_PID, 40);
	assert_false(hears_of(&membership, &one, DEAD_PID));
	assert_true(hears_of(&membership, &other, DEAD_PID));
	end(&membership, &one);
	end(&membership, &other);
	assert_int_equal(membership.members.count, 0);
	membership_free(&membership);
}

static void after_a_loss_the_members_are_found_again(void **state)
{
	struct membership membership = {0};
	struct rule_under_test rule;

	(void)state;
	begin(&membership, &rule, getpid());
	be_born(&membership, &rule, DEAD_PID, 20);
	rule.target.roots.pids.items[0] = DEAD_PID + 1;
	membership_track(&membership, &(struct tracking){.kind = TRACKING_LOST});
	assert_int_equal(rule.told, 2);
	membership_reset(&membership, &rule.subscriber, &rule.target.roots, 30);
	assert_true(hears_of(&membership, &rule, DEAD_PID + 1));
	assert_false(hears_of(&membership, &rule, getpid()));
	/* Its last records may follow the loss. */
	assert_true(hears_of(&membership, &rule, DEAD_PID));
	end(&membership, &rule);
	membership_free(&membership);
}

static void the_dead_do_not_pile_up(void **state)
{
	struct membership membership = {0};
	struct rule_under_test rule;

	(void)state;
	begin(&membership, &rule, getpid());
	for (uint32_t i = 0; i < 10000; i++) {
		auto_with(pid_list_free) struct pid_list dead = {0};

		be_born(&membership, &rule, DEAD_PID + i, 20);
		membership_find_dead(&membership, &dead);
		membership_forget(&membership, &dead, now_ns());
	}
	assert_in_range(membership.members.count, 1, 1000);
	assert_true(hears_of(&membership, &rule, getpid()));
	end(&membership, &rule);
	membership_free(&membership);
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
