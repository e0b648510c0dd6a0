/* Reads the merged windows' shares again, one by one, for formats that do not sum them. */
#pragma once

#include "report/common/shares.h"

struct share_reader {
	/* SHARE is weighed, and not 0; a sum's shares add up to it. START is when it began. */
	void (*visit)(struct share_reader *reader, const struct report_window *window,
		      const struct share *share, int64_t start);
	/* Gets the samples as they are, instead of their shares; or NULL. */
	void (*sample)(struct share_reader *reader, const struct report_window *window,
		       const struct report_sample *sample);
	/* As a row_visitor's; or NULL. */
	void (*before)(struct share_reader *reader, const struct report_window *window,
		       const struct report_sample *sample);
};

/* Those on the critical path, if the selection is with_causes. */
int shares_read(const struct selection *selection, struct share_reader *reader,
		struct error *error);
