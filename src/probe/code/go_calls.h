/*
 * Where the calls of a Go function begin and end. Its stack can move and its goroutine can change
 * threads, so nothing about a call is learned from return addresses.
 */
#pragma once

#include "probe/code/calls.h"

/* As call_places_find(). */
const char *go_call_places_find(struct binary *binary, const struct function *function,
				struct call_needs needs, struct call_places *places);
/* Adds the places from which a goroutine may go on to drop frames. */
void go_find_unwinding_sites(struct binary *binary, struct code_sites *sites);
