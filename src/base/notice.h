/* What a recording tells its user, beside the measurements. */
#pragma once

/* Starts a notice that the rule may not measure what the user thinks. Reports lead with those. */
#define NOTICE_CAUTION "caution: "
