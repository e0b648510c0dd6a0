/*
 * The numbers and names that differ between machines. Each folder here implements the headers
 * beside this one for a machine, and the Makefile puts one of them on the include path.
 */
#pragma once

#include "constants.h"

#define NO_REGISTER (-1)
