/* Who is given the rows of a scan. */
#pragma once

#include "report/common/selection.h"

/* A member that is NULL saves reading those rows. What each is given lasts for the call. */
struct row_visitor {
	void (*window)(struct row_visitor *visitor, const struct report_window *window);
	/* These three follow each window at once. */
	void (*part)(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_part *part);
	void (*wait)(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_wait *wait);
	void (*window_end)(struct row_visitor *visitor, const struct report_window *window);
	/* Samples follow all the windows of their capture. */
	void (*sample)(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample);
	/* Instead, only those of thread windows come, each window's before its end. */
	bool samples_by_window;
	/*
	 * In a selection with_before, the samples from before a merged window precede its end. Each
	 * comes once, with the first window whose history has it. Its stack is under BEFORE_FRAME,
	 * its weight is CPU time, and its event is NO_INDEX.
	 */
	void (*before)(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample);
	/* False passes over a thread window and its rows. It may be asked more than once. */
	bool (*wants)(struct row_visitor *visitor, const struct report_window *window);
	const struct report_rule *rule; /* only its captures; or NULL for all */
};
