/* What --cgroup is given: a path, or a shell pattern for paths. */
#pragma once

#include "base/error.h"
#include "rule/automaton.h"

/* Sets *NAME, for the caller to free, unless TYPED is a mistake. */
int cgroup_name_read(const char *typed, char **name, struct error *error);
bool cgroup_is_pattern(const char *name);
/*
 * Makes AUTOMATON match the paths, each from a slash, that PATTERN does, and the one that it
 * spells.
 */
int cgroup_pattern_compile(const char *pattern, struct automaton *automaton, struct error *error);
