/* Why a report is empty, and what it is missing, as sentences for any format. */
#pragma once

#include "model/notice.h"
#include "report/common/selection.h"

enum note_severity {
	NOTE_CAUTION, /* the rule may not measure what the user thinks: it goes in the headline */
	NOTE_WARNING, /* something is missing */
	NOTE_REMARK,
};

struct note {
	char *text;
	enum note_severity severity;
	bool record_says_it; /* by itself, so its summary must not again */
};

struct notes {
	VEC(struct note) list;
};

/* With those of the recorder's notices that are cautions. */
struct notes notes_of(const struct selection *selection);
/* Those that do not depend on a rule. */
struct notes notes_of_omissions(const struct report_omissions *omissions);
void notes_free(struct notes *notes);

/* NULL if a window was kept, or if the captures are too incomplete to tell. */
char *why_empty(const struct selection *selection);
/* For a selection whose merged windows have no sample. */
char *why_no_samples(const struct selection *selection);
/* Whether nothing can be said of the captures but that they are incomplete. */
bool is_unwritten(const struct selection *selection);

static inline const char *note_lead(enum note_severity severity)
{
	static const char *const leads[] = {
		[NOTE_CAUTION] = "Caution:", [NOTE_WARNING] = "Warning:", [NOTE_REMARK] = "Note:"};

	return leads[severity];
}
