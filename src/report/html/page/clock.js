// Times of day, in the zone where the report was made, so that they agree with its options.
// A moment is in nanoseconds from the data's origin.

export const MILLISECOND = 1e6;
export const SECOND = 1e9;
export const MINUTE = 60 * SECOND;
export const DAY = 1440 * MINUTE;

export class Clock {
	/** @param {Data} data */
	constructor({origin, captures}) {
		this.origin = origin;
		/** The captures from whose start on the zone is another. */
		this.changes = captures.slice().sort((a, b) => a.started - b.started)
			.filter(({zone}, at, all) => !at || zone.ahead !== all[at - 1].zone.ahead);
		/** @type {Span} */
		this.span = [
			captures.reduce((first, {span}) => Math.min(first, span[0]), Infinity),
			captures.reduce((last, {span}) => Math.max(last, span[1]), -Infinity),
		];
		this.spansDays = this.date(this.span[0]) !== this.date(this.span[1]);
	}

	/** @param {number} moment */
	zone(moment) {
		const {changes} = this;

		return changes[Math.max(0, changes.filter(each => each.started <= moment).length - 1)].zone;
	}

	/**
	 * "2026-01-31 14:05:09.042".
	 * @param {number} moment
	 */
	full(moment) {
		const local = Math.floor((moment + this.zone(moment).ahead) / MILLISECOND);

		return (new Date(1000 * this.origin + local).toJSON() || "").slice(0, -1).replace("T", " ");
	}

	/** @param {number} moment */
	date(moment) {
		return this.full(moment).slice(0, 10);
	}

	/**
	 * To the millisecond, less the zeros at its end. It has its date if that is in doubt.
	 * @param {number} moment
	 */
	brief(moment) {
		return this.full(moment).slice(this.spansDays ? 0 : 11).replace(/(:00)?\.000$/, "");
	}

	/**
	 * "14:05 to 14:15:30".
	 * @param {Span} span whose ends may be infinite
	 * @param {boolean} [withDate]
	 */
	range([from, to], withDate = this.spansDays) {
		if (!Number.isFinite(from) || !Number.isFinite(to))
			return Number.isFinite(from) ? `from ${this.brief(from)}` : `until ${this.brief(to)}`;

		const [first, last] = [from, to].map(end => this.brief(end).replace(/^.* /, ""));
		const isOneDay = this.date(from) === this.date(to);

		return `${withDate ? `${this.date(from)} ` : ""}${first} to ` +
			`${isOneDay ? "" : `${this.date(to)} `}${last}`;
	}

	/**
	 * RFC 3339, which means the same anywhere.
	 * @param {number} moment
	 */
	universal(moment) {
		const date = new Date(1000 * this.origin + Math.floor(moment / MILLISECOND));

		return (date.toJSON() || "").replace(".000", "");
	}

	/**
	 * How far a moment is into its day.
	 * @param {number} moment
	 */
	sinceMidnight(moment) {
		const local = this.origin % (DAY / SECOND) * SECOND + moment + this.zone(moment).ahead;

		return (local % DAY + DAY) % DAY;
	}

	/**
	 * Reads what brief() and universal() write, or returns NaN. A time without a date is on the
	 * last day that was being recorded at that time, or else the nearest.
	 * @param {string} text
	 */
	parse(text) {
		const match = /^(?:(\d{4}-\d\d-\d\d)[ T])?(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)(Z?)$/
			.exec(text.trim());

		if (!match)
			return NaN;

		const [, date, hour, rest, isUniversal] = match;
		const [first, last] = this.span;
		/** @type {(day: string) => number} */
		const on = day => {
			const written = Date.parse(`${day}T${hour.padStart(2, "0")}${rest}Z`);
			const moment = (written - 1000 * this.origin) * MILLISECOND;

			return isUniversal ? moment :
				moment - this.zone(moment - this.zone(moment).ahead).ahead;
		};
		/** @type {(moment: number) => number} */
		const distance = moment => Math.max(0, first - moment, moment - last);

		return date ? on(date) : [1, 0, -1].map(days => on(this.date(last + days * DAY)))
			.sort((a, b) => distance(a) - distance(b))[0];
	}
}

/**
 * The least span of whole units that holds another.
 * @param {Span} span
 * @param {number} unit
 * @returns {Span}
 */
export function roundOut([from, to], unit) {
	return [Math.floor(from / unit) * unit, Math.ceil(to / unit) * unit];
}
