/* Which of the target's files hold a probe in user code: at first, and again after a redeploy. */
#pragma once

#include "probe/planner.h"

/* PROBE is one in user code. */
bool binary_holds_probe(struct binary *binary, const struct probe_spec *probe);
/* For the planner's trigger. If no file holds its probe, it fails with the reason. */
int holders_find(struct planner *planner, struct binaries *found);
/* Whether a file that PLAN has not seen now holds PROBE, which is that of its TRIGGER. */
bool holders_grew(struct file_search *search, struct plan *plan, size_t trigger,
		  struct probe_spec *probe);
