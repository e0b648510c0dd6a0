#include "cli/time_range.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/format.h"
#include "os/clock.h"
#include "rule/quantity.h"

#define HOUR 3600L
#define DAY (24 * HOUR)
#define SECOND_NS ((int64_t)NS_PER_S)
/* "--since 23:50 --until 00:10" crosses midnight, but "--since 14:10 --until 14:05" is a slip. */
#define MAX_OVERNIGHT_NS (12 * HOUR * SECOND_NS)
/* At 14:05, "--until 14:10" means today. */
#define MAX_AHEAD_NS (HOUR * SECOND_NS)

enum time_form {
	FORM_NONE,
	FORM_AGE,
	FORM_DATED,
	FORM_TIME_OF_DAY,
};

struct typed_time {
	const char *option;
	const char *text;
	bool is_end; /* of a time that the clock shows twice, it is the later */
	enum time_form form;
	uint64_t age_ns;
	time_t day;   /* its midnight, as if in UTC */
	long seconds; /* since that */
	long nanoseconds;
	bool has_offset;
	long offset;	  /* of the zone, east of UTC */
	const char *zone; /* a name of the local one, or "" */
};

struct instant {
	int64_t ns;
	bool exists; /* else the local clock never showed that time, and it is only near */
};

/* From LEAST to MOST digits; -1 if there are fewer. */
static int take_digits(const char **at, int least, int most)
{
	int number = 0;
	int count = 0;

	for (; count < most && isdigit((unsigned char)**at); count++)
		number = 10 * number + *(*at)++ - '0';
	return count < least ? -1 : number;
}

static bool take_one_of(const char **at, const char *characters)
{
	const bool found = **at && strchr(characters, **at);

	*at += found;
	return found;
}

static bool take_date(const char **at, struct typed_time *time)
{
	const int year = take_digits(at, 4, 4);
	const int month = take_one_of(at, "-") ? take_digits(at, 1, 2) : -1;
	const int day = take_one_of(at, "-") ? take_digits(at, 1, 2) : -1;
	struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};

	time->day = timegm(&date);
	return year >= 0 && date.tm_mon == month - 1 && date.tm_mday == day;
}

static bool take_time_of_day(const char **at, struct typed_time *time)
{
	const int hour = take_digits(at, 1, 2);
	const int minute = take_one_of(at, ":") ? take_digits(at, 2, 2) : -1;
	const bool has_seconds = take_one_of(at, ":");
	const int second = has_seconds ? take_digits(at, 2, 2) : 0;

	if (has_seconds && take_one_of(at, ".,"))
		for (long unit = SECOND_NS / 10; isdigit((unsigned char)**at); unit /= 10)
			time->nanoseconds += unit * take_digits(at, 1, 1);
	time->seconds = hour * HOUR + minute * 60L + second;
	/* RFC 3339 allows a leap second. */
	return hour >= 0 && minute >= 0 && second >= 0 && minute < 60 && second <= 60 &&
	       time->seconds <= DAY;
}

static bool read_zone(const char *at, struct typed_time *time)
{
	at += strspn(at, " ");
	time->has_offset = !strcasecmp(at, "Z") || !strcasecmp(at, "UTC");
	if (time->has_offset)
		return true;
	if (!strchr("+-", *at) || !*at) {
		time->zone = at;
		while (isalpha((unsigned char)*at))
			at++;
		return !*at;
	}

	const long sign = *at++ == '-' ? -1 : 1;
	const int hours = take_digits(&at, 2, 2);
	const int minutes = take_one_of(&at, ":") || *at ? take_digits(&at, 2, 2) : 0;

	time->has_offset = true;
	time->offset = sign * (hours * HOUR + minutes * 60L);
	return hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60 && !*at;
}

static bool read_time(struct typed_time *time)
{
	const char *at = time->text;
	const char after_digits = at[strspn(at, "0123456789")];
	struct error unheard;

	time->zone = "";
	if (after_digits == ':') {
		time->form = FORM_TIME_OF_DAY;
		return take_time_of_day(&at, time) && read_zone(at, time);
	}
	if (after_digits == '-') {
		time->form = FORM_DATED;
		return take_date(&at, time) &&
		       (!*at || (take_one_of(&at, " Tt") && take_time_of_day(&at, time) &&
				 read_zone(at, time)));
	}
	time->form = FORM_AGE;
	return !strcasecmp(at, "now") || !parse_duration(at, &time->age_ns, &unheard);
}

static int parse_time(struct typed_time *time, struct error *error)
{
	if (!time->text)
		return 0;
	if (!read_time(time))
		return error_set(error, -EINVAL,
				 "%s takes a time such as 14:05, '2026-01-31 14:05' or "
				 "2026-01-31T14:05:00Z, or an age such as 2h, not '%s'",
				 time->option, time->text);
	if (time->form == FORM_DATED &&
	    (time->day < 0 || time->day > INT64_MAX / SECOND_NS - 7 * DAY))
		return error_set(error, -EINVAL, "%s takes a year from 1970 to 2261, not '%s'",
				 time->option, time->text);
	return 0;
}

static struct tm local_at(time_t seconds)
{
	struct tm local = {0};

	localtime_r(&seconds, &local);
	return local;
}

/* TIME on that DAY. It tries the zone's offsets from before and after any change of the clock. */
static struct instant instant_on(const struct typed_time *time, time_t day)
{
	const time_t shown = day + time->seconds;
	struct instant instant = {0};

	if (time->has_offset)
		return (struct instant){(shown - time->offset) * SECOND_NS + time->nanoseconds,
					true};
	for (long side = -DAY; side <= DAY; side += 2 * DAY) {
		const time_t seconds = shown - local_at(shown + side).tm_gmtoff;
		const struct tm local = local_at(seconds);
		const bool exists = seconds + local.tm_gmtoff == shown &&
				    (!*time->zone || !strcasecmp(time->zone, local.tm_zone));

		if (!instant.exists || (exists && time->is_end))
			instant = (struct instant){seconds * SECOND_NS + time->nanoseconds, exists};
	}
	return instant;
}

/* The day before that of NS, in any zone. */
static time_t day_before(int64_t ns)
{
	return (ns / SECOND_NS / DAY - 2) * DAY;
}

/* The last day's on which the clock has shown TIME by LIMIT. */
static struct instant latest_by(const struct typed_time *time, int64_t limit)
{
	struct typed_time first = *time;
	time_t day = day_before(limit);

	first.is_end = false;
	while (instant_on(&first, day + DAY).ns <= limit)
		day += DAY;
	return instant_on(time, day);
}

static struct instant first_after(const struct typed_time *time, int64_t limit)
{
	time_t day = day_before(limit);

	while (instant_on(time, day).ns <= limit)
		day += DAY;
	return instant_on(time, day);
}

static struct instant resolve(const struct typed_time *time, int64_t now)
{
	if (time->form == FORM_AGE)
		return (struct instant){now - (int64_t)time->age_ns, true};
	if (time->form == FORM_DATED)
		return instant_on(time, time->day);
	return latest_by(time, time->is_end ? now + MAX_AHEAD_NS : now);
}

static bool on_one_day(int64_t from, int64_t to)
{
	return !strcmp(format_date(from).text, format_date(to).text);
}

static bool is_plausible(struct instant from, struct instant to)
{
	return to.ns - from.ns <= MAX_OVERNIGHT_NS || on_one_day(from.ns, to.ns);
}

/* A time of day takes its date from the other end, unless that is an age. */
static void resolve_both(const struct typed_time *since, const struct typed_time *until,
			 int64_t now, struct instant *from, struct instant *to)
{
	*from = since->form ? resolve(since, now) : (struct instant){0, true};
	*to = until->form ? resolve(until, now) : (struct instant){RANGE_NO_END, true};
	if (until->form == FORM_TIME_OF_DAY && since->form > FORM_AGE) {
		*to = first_after(until, from->ns);
		if (!is_plausible(*from, *to))
			*to = latest_by(until, from->ns);
	} else if (since->form == FORM_TIME_OF_DAY && until->form == FORM_DATED) {
		*from = latest_by(since, to->ns);
		if (!is_plausible(*from, *to))
			*from = first_after(since, to->ns);
	}
}

static int check_exists(const struct typed_time *time, struct instant instant, struct error *error)
{
	if (instant.exists)
		return 0;
	if (*time->zone)
		return error_set(error, -EINVAL,
				 "%s '%s': the local zone was then %s; give another as an offset, "
				 "such as +01:00, or as UTC",
				 time->option, time->text, format_zone(instant.ns).text);
	return error_set(
		error, -EINVAL,
		"%s '%s': the clocks went forward past that time on %s; give one before or "
		"after the change, or an offset such as +01:00",
		time->option, time->text, format_date(instant.ns).text);
}

int parse_time_range(const char *since_text, const char *until_text, uint64_t now,
		     struct report_range *range, struct error *error)
{
	struct typed_time since = {.option = "--since", .text = since_text};
	struct typed_time until = {.option = "--until", .text = until_text, .is_end = true};
	struct instant from;
	struct instant to;

	*range = (struct report_range){0};
	if (parse_time(&since, error) || parse_time(&until, error))
		return -EINVAL;
	if (!since.form && !until.form)
		return 0;
	tzset();
	resolve_both(&since, &until, (int64_t)now, &from, &to);
	if (check_exists(&since, from, error) || check_exists(&until, to, error))
		return -EINVAL;
	from.ns = from.ns < 0 ? 0 : from.ns;
	to.ns = to.ns < 1 ? 1 : to.ns;
	if (from.ns >= to.ns)
		return error_set(
			error, -EINVAL, "--since (%s %s) must be before --until (%s %s)%s",
			format_date(from.ns).text, format_time(from.ns).text,
			format_date(to.ns).text, format_time(to.ns).text,
			since.form == FORM_AGE && until.form == FORM_AGE
				? "; an age counts back from now, so give --since the greater"
				: "");
	*range = (struct report_range){CLOCK_REALTIME, from.ns, to.ns};
	return 0;
}
