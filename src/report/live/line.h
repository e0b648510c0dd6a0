/* One line for each kept window, with a cause that is found from that window alone. */
#pragma once

#include "report/common/selection.h"

/* The columns of the time that a line starts with. */
#define LINE_INDENT ((int)sizeof("14:05:09.042"))

struct line_style {
	bool json; /* an entry of the report's `kept`; nothing below applies to it */
	bool colour;
	size_t width; /* of a terminal, on which a long label is cut and a cause wraps; or 0 */
	/* These grow to fit what has been printed, so that later lines align. */
	size_t rule_columns; /* 0: the rule is not named */
	size_t uid_columns;
	size_t label_columns;
};

/* Leaves out the window whose id is EXCEPT, and adds the number of lines to *COUNT. */
int lines_print(const struct selection *selection, int64_t except, struct line_style *style,
		FILE *out, uint64_t *count, struct error *error);
