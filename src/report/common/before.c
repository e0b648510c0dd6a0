#include "report/common/before.h"

#include <sys/param.h>

#include "report/common/words.h"

uint64_t before_length(const struct selection *selection)
{
	uint64_t longest = 0;

	vec_for_each(capture, &selection->captures)
		longest = MAX(longest, capture->before_ns);
	return longest;
}

struct causes causes_before(const struct selection *selection)
{
	struct causes causes = {.selection = selection};

	vec_for_each(share, &selection->before.sums)
		if (share->weight)
			causes_add(&causes, share);
	causes_settle(&causes);
	return causes;
}

char *before_hint(const struct selection *selection)
{
	if (selection->with_before || !before_length(selection) || !selection->totals.kept)
		return NULL;
	return xasprintf("the history of the %s before each kept window is there too; add --before "
			 "to see it.",
			 format_duration(before_length(selection)).text);
}

char *before_warning(const struct selection *selection)
{
	const struct report_before *before = &selection->before;
	const uint64_t merged = selection->totals.merged;

	if (!selection->with_before || !selection->captures.count)
		return NULL;
	if (!before_length(selection))
		return xstrdup(
			"there is no history to show: the rule had no --before. Record again "
			"with one, as in --before 1s.");
	if (before->windows < merged)
		return xasprintf(
			"%s of the %s windows have no history: their rule had no --before.",
			grouped(merged - before->windows).text, grouped(merged).text);
	if (before->cut_stacks > before->samples / 100)
		return xasprintf("%s of the stacks under " BEFORE_FRAME " are cut short of their "
				 "outermost frame.",
				 percentage(before->cut_stacks, before->samples).text);
	return NULL;
}
