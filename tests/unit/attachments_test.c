/* How many return sites a rule can learn, as its program is redeployed. Nothing is attached. */
#include "probe_support.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "attach/attachments.h"

#define MOST_AT_ONCE 1024

/* Of a file system without leases. */
static void ignore_notice(struct notifier *notifier, const char *text)
{
	(void)notifier, (void)text;
}

/* Learns sites in a build until it is refused, and then replaces the build. Returns how many. */
static unsigned int learn_a_build(struct attachments *attachments)
{
	char path[] = "/tmp/perfgate-build-XXXXXX";

	close(mkstemp(path));

	auto_close int fd = open(path, O_RDONLY);
	struct place site = {.kind = PLACE_UPROBE,
			     .use = USE_AS_RETURN_SITE,
			     .file_fd = fd,
			     .action.point = PG_AT_RETURN_SITE};
	const struct plan plan = {.places = {&site, 1, 1}};
	uint32_t epoch;
	int status;

	assert_false(unlink(path) || fstat(fd, &site.file));
	while (!(status = attachments_add_return_site(attachments, &plan, &epoch, &last.error))) {
		assert_in_range(epoch, 1, PG_MAX_TAG);
		site.offset++;
	}
	assert_int_equal(status, -E2BIG);
	assert_done(attachments_adopt(attachments, &(struct plan){0}, 0, &last.error));
	return site.offset;
}

static void each_build_has_the_whole_allowance_until_the_epochs_run_out(void **state)
{
	auto_close int clauses = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(uint32_t),
						sizeof(struct pg_clause), PG_MAX_CLAUSES, NULL);
	struct pg_call_settings settings = {0};

	(void)state;
	if (clauses == -EPERM)
		skip();
	assert_done(make_rule(WORDS("during=func:serve")));

	const struct attach_context context = {.rule = last.rule,
					       .notifier = &(struct notifier){ignore_notice},
					       .clauses_fd = clauses,
					       .call_settings = &settings};
	struct attachments attachments = {.context = &context, .builder.context = &context};

	for (int build = 0; build < PG_MAX_TAG / MOST_AT_ONCE; build++)
		assert_int_equal(learn_a_build(&attachments), MOST_AT_ONCE);
	assert_int_equal(learn_a_build(&attachments), PG_MAX_TAG % MOST_AT_ONCE);
	attachments_free(&attachments);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			each_build_has_the_whole_allowance_until_the_epochs_run_out, forget_last),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
