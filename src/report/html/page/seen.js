// The durations of all windows, kept or not, in the chosen capture and time.

import {SECOND} from "./clock.js";
import {countOf} from "./data.js";
import {formatCount} from "./format.js";

const SUB_BUCKETS = 32; // to each doubling

/**
 * @typedef {object} Seen
 * @property {number} count
 * @property {Map<number, number>} buckets of those with a duration, less any still open
 * @property {Percentiles} percentiles
 * @property {string} leftOut the rest, in words
 * @property {Kept[]} windows the kept ones
 * @property {Span | null} span what was counted, if not all
 */

/** @param {number} bucket */
export function bucketStart(bucket) {
	return bucket < SUB_BUCKETS ? bucket :
		(SUB_BUCKETS + bucket % SUB_BUCKETS) * 2 ** (Math.floor(bucket / SUB_BUCKETS) - 1);
}

/** @param {number} ns */
export function bucketOf(ns) {
	const shift = Math.max(0, Math.floor(Math.log2(ns / SUB_BUCKETS)));

	return shift * SUB_BUCKETS + Math.floor(ns / 2 ** shift);
}

/**
 * As the other formats find them.
 * @param {Map<number, number>} buckets
 * @param {number} max
 * @returns {Percentiles}
 */
function percentilesOf(buckets, max) {
	const order = [...buckets].sort((a, b) => a[0] - b[0]);
	const count = order.reduce((sum, [, windows]) => sum + windows, 0);
	const [p50, p99, p999, highest] = [0.5, 0.99, 0.999, 1].map(fraction => {
		let left = Math.max(1, Math.ceil(fraction * count - 1e-9));
		const found = order.find(([, windows]) => (left -= windows) <= 0);

		return found ? Math.min(max, (bucketStart(found[0]) + bucketStart(found[0] + 1)) / 2) : 0;
	});

	return {p50, p99, p999, max: bucketOf(max) === bucketOf(highest) ? max : highest};
}

/**
 * Those that lie mostly within a span; or if it is too short for any, those that it touches.
 * @param {Period[]} periods
 * @param {Span} span
 */
function periodsIn(periods, [from, to]) {
	const touched = periods.filter(({span}) => span[1] > from && span[0] < to);
	const within = touched.filter(({span}) =>
		2 * (Math.min(span[1], to) - Math.max(span[0], from)) >= span[1] - span[0]);

	return within.length ? within : touched;
}

/**
 * @param {Period[]} periods
 * @param {Kept[]} windows
 * @returns {Seen}
 */
function sumPeriods(periods, windows) {
	/** @type {Map<number, number>} */
	const buckets = new Map();
	/** @type {Span} */
	const span = [Infinity, -Infinity];
	let timed = 0;
	let max = 0;

	for (const period of periods) {
		for (let at = 0; at < period.buckets.length; at += 2) {
			const [bucket, more] = [period.buckets[at], period.buckets[at + 1]];

			buckets.set(bucket, (buckets.get(bucket) || 0) + more);
			timed += more;
		}
		max = Math.max(max, period.max);
		span[0] = Math.min(span[0], period.span[0]);
		span[1] = Math.max(span[1], period.span[1]);
	}

	// Only the counts by label have the abandoned windows that were not kept.
	const abandoned = Math.max(periods.reduce((sum, {seen}) => sum + seen, -timed),
		countOf(windows.filter(kept => kept.leftOut === "abandoned")));
	const count = timed + abandoned;
	const idle = windows.filter(kept => kept.leftOut === "still open" &&
		kept.moment + kept.duration <= span[1] + SECOND);

	for (const {duration, weight} of idle) {
		const bucket = bucketOf(duration);

		buckets.set(bucket, Math.max(0, (buckets.get(bucket) || 0) - Math.round(weight)));
	}

	const leftOut = Object.entries({abandoned, "still open": countOf(idle)})
		.flatMap(([why, some]) => some ? [`${formatCount(some)} ${why}`] : []).join(" and ");

	return {count, buckets, percentiles: percentilesOf(buckets, max), leftOut, windows, span};
}

/**
 * @param {Data} data
 * @param {number | null} capture
 * @param {Span | null} moments
 * @returns {Seen}
 */
export function seenIn(data, capture, moments) {
	const {seen, histogram, percentiles, leftOut, windows} = data;
	const buckets = new Map(histogram);

	if (capture === null && !moments)
		return {count: seen, buckets, percentiles, leftOut, windows, span: null};

	const periods = data.periods.filter(period => capture === null || period.capture === capture);

	return sumPeriods(moments ? periodsIn(periods, moments) : periods,
		windows.filter(kept => isIn(kept, capture, moments)));
}

/**
 * @param {Kept} kept
 * @param {number | null} capture
 * @param {Span | null} moments
 */
export function isIn(kept, capture, moments) {
	return (capture === null || kept.capture === capture) &&
		(!moments || (kept.moment >= moments[0] && kept.moment <= moments[1]));
}
