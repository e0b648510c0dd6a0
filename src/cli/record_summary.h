/* What record tells the user on stderr: a live status line, notices, and the closing summary. */
#pragma once

#include "recorder/recorder.h"

/* The line is drawn only on a terminal that can erase it. */
void status_line_draw(const struct rule *rule, const struct recorder_status *status,
		      uint64_t elapsed_ns);
void status_line_clear(void);

void print_notice(const struct rule *rule, const char *text);
void print_summary(const struct rule *rule, const struct recorder_status *status,
		   uint64_t elapsed_ns, const char *capture);
