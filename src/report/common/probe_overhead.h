/* Tells from a stack whether its thread was in perfgate's own probes, and not in the program. */
#pragma once

#include "report/common/selection.h"

enum probe_role probe_role_of(const char *function, bool kernel);
struct probe_frames probe_frames_of(const struct selection *selection, uint32_t path);
/* Whether a rule with these triggers may set breakpoints. */
bool may_trap(const char *triggers);

/* STACK may be NO_INDEX. */
bool runs_in_probe(const struct selection *selection, uint32_t capture, uint32_t stack);
bool sleeps_in_probe(const struct selection *selection, uint32_t capture, uint32_t stack);
