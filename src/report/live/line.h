/* One line for each kept window, with a cause that is found from that window alone. */
#pragma once

#include "report/common/selection.h"

/* The columns grow to fit what has been printed, so that later lines align. */
struct line_style {
	bool json;	  /* an entry of the report's `kept`; nothing below applies to it */
	bool cuts_labels; /* a long one would push the cause out of sight */
	bool colour;
	size_t rule_columns; /* 0: the rule is not named */
	size_t uid_columns;
	size_t label_columns;
};

/* Leaves out the window whose id is EXCEPT, and adds the number of lines to *COUNT. */
int lines_print(const struct selection *selection, int64_t except, struct line_style *style,
		FILE *out, uint64_t *count, struct error *error);
