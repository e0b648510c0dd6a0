/* The lines that `record` shows on a terminal as it keeps windows, no faster than one can read. */
#pragma once

#include "recorder/recorder.h"
#include "report/live/tail.h"

/* A zeroed one shows nothing. */
struct record_lines {
	struct capture_tail tail;
	struct line_style style;
	uint64_t shown_at;
	uint64_t allowed; /* how many lines may come at once */
};

/* It stays zeroed unless stderr is a terminal. */
void record_lines_init(struct record_lines *lines, const char *capture);
void record_lines_free(struct record_lines *lines);
/* Call it often. It does nothing unless a while has passed, and STATUS has news. */
void record_lines_show(struct record_lines *lines, const struct recorder_status *status);
/* After the capture is finished. */
void record_lines_finish(struct record_lines *lines);
