// Finds the samples of a set of windows. Where windows overlap, only one of them holds a sample.

import {BEFORE, WALL_TIME} from "./data.js";
import {unite} from "./timeaxis.js";

// Places in a sample. Its gap counts from the sample before, or from its window's start.
const SAMPLE = {gap: 0, trace: 1, weight: 2, event: 3, thread: 4, cpu: 5};
const SAMPLE_FIELDS = 6;

/**
 * @callback SampleVisitor
 * @param {number} trace
 * @param {number} weight
 * @param {number} count of the samples that it stands for
 * @param {number} moment
 * @param {number} thread
 * @param {Kept} holder
 * @returns {void}
 */

/** When some windows were sampled, for each key. */
class Coverage {
	/** @param {[key: string, span: Span][]} entries */
	constructor(entries) {
		/** @type {Map<string, Span[]>} */
		this.spans = new Map(entries.map(([key]) => [key, []]));
		for (const [key, span] of entries)
			(this.spans.get(key) || []).push(span);
		for (const [key, spans] of this.spans)
			this.spans.set(key, unite(spans));
	}

	/**
	 * @param {string} key
	 * @param {number} moment
	 */
	has(key, moment) {
		const spans = this.spans.get(key) || [];
		let low = 0;

		for (let high = spans.length; low < high;) {
			const middle = (low + high) >> 1;

			if (spans[middle][1] < moment)
				low = middle + 1;
			else
				high = middle;
		}
		return low < spans.length && spans[low][0] <= moment;
	}
}

/**
 * @param {Kept} holder
 * @param {Samples | undefined} samples
 * @param {object} options
 * @param {number} options.event
 * @param {number} [options.scale]
 * @param {(moment: number, thread: number, cpu: number) => boolean} [options.admits]
 * @param {SampleVisitor} visit
 */
function scanSamples(holder, samples, {event, scale = 1, admits}, visit) {
	const {rows, oneIn} = samples || {rows: [], oneIn: 1};
	const count = scale * oneIn;
	let {moment} = holder;

	for (let at = 0; at < rows.length; at += SAMPLE_FIELDS) {
		const thread = rows[at + SAMPLE.thread];

		moment += rows[at + SAMPLE.gap];
		if (rows[at + SAMPLE.event] === event &&
			(!admits || admits(moment, thread, rows[at + SAMPLE.cpu]))) {
			visit(rows[at + SAMPLE.trace], count * rows[at + SAMPLE.weight], count, moment, thread,
				holder);
		}
	}
}

/**
 * @param {Data} data
 * @param {Kept[]} windows
 * @param {SampleVisitor} visit
 */
function forEachBefore({captures, windows: all}, windows, visit) {
	/** @type {(kept: Kept) => string} */
	const recording = kept => `${captures[kept.capture].recording}`;
	const covered = new Coverage(windows.map(kept =>
		[recording(kept), [kept.moment - captures[kept.capture].before, kept.moment - 1]]));

	for (const holder of all) {
		const key = recording(holder);

		scanSamples(holder, holder.before,
			{event: -1, admits: moment => covered.has(key, moment)}, visit);
	}
}

/**
 * Wide windows that share this key admit each other's samples while both are open.
 * @param {Data} data
 * @param {Kept} kept
 * @param {number} thread
 * @param {number} cpu
 */
function reach({threads}, {capture, scope}, thread, cpu) {
	return `${capture} ${scope === "process" ? threads[thread].pid : scope === "cpu" ? cpu : ""}`;
}

/**
 * Visits, once each, the samples of an event that any of the windows admits. With `isWeighted`,
 * a window gives only those that it holds, as many times over as it stands for windows.
 * @param {Data} data
 * @param {Chosen} chosen
 * @param {number} event
 * @param {SampleVisitor} visit
 */
export function forEachSample(data, {windows, isWeighted}, event, visit) {
	if (event === BEFORE) {
		forEachBefore(data, windows, visit);
		return;
	}

	/** @type {(kept: Kept) => number} */
	const eventOf = kept => event === WALL_TIME ? data.captures[kept.capture].clock : event;
	const wide = new Set(isWeighted ? [] : windows.filter(kept => kept.scope !== "thread"));
	const captures = new Set([...wide].map(kept => kept.capture));
	const covered = new Coverage([...wide].map(kept => [reach(data, kept, kept.thread, kept.cpu),
		[kept.moment + kept.after, kept.moment + kept.duration]]));

	for (const kept of windows) {
		scanSamples(kept, kept.samples,
			{event: eventOf(kept), scale: isWeighted ? kept.weight : 1}, visit);
	}
	for (const holder of data.windows.filter(kept => captures.has(kept.capture))) {
		/** @type {(moment: number, thread: number, cpu: number) => boolean} */
		const admits = (moment, thread, cpu) =>
			covered.has(reach(data, holder, thread, cpu), moment);

		for (const samples of wide.has(holder) ? [holder.shared] : [holder.shared, holder.samples])
			scanSamples(holder, samples, {event: eventOf(holder), admits}, visit);
	}
}
