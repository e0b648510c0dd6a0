// Divides the chosen windows' time, or one event, among traces.

import {BEFORE, RUNNING, UNSAMPLED, WALL_TIME, countOf, hasTimeClock} from "./data.js";
import {formatCount, formatDuration} from "./format.js";
import {forEachSample} from "./samples.js";

// A weight has a channel for each state, and then these two from the baseline.
export const TYPICAL = 4;
export const EARLY = 5;
export const CHANNELS = 6;

/**
 * @typedef {object} Profile
 * @property {Float64Array} weights CHANNELS for each trace
 * @property {boolean} isDifference the weights are means per window, and ignore thread names
 * @property {boolean} hasStates
 * @property {number} samples
 * @property {string} unit the event that the weights count, or "" if they are time
 * @property {(weight: number) => string} format without that unit
 * @property {(weight: number) => string} amount with it
 */

/**
 * Takes a weight, and the part of that from before the age of --after.
 * @typedef {(trace: number, state: number, weight: number, early: number) => void} Sink
 */

/**
 * @param {Data} data
 * @param {Kept} holder
 * @param {number} moment
 */
function isEarly(data, holder, moment) {
	return moment < holder.moment + data.captures[holder.capture].after;
}

/**
 * Running time is known exactly, and the samples of all the windows together only divide it.
 * @param {Data} data
 * @param {Chosen} chosen of thread scope, with the same clock
 * @param {Sink} sink
 */
function divideWallTime(data, chosen, sink) {
	const [all, early] = [0, 1].map(() => new Float64Array(data.traces.length));
	let running = 0;
	let sampled = 0;
	let samples = 0;

	forEachSample(data, chosen, WALL_TIME, (trace, weight, count, moment, _, holder) => {
		all[trace] += weight;
		early[trace] += isEarly(data, holder, moment) ? weight : 0;
		sampled += weight;
		samples += count;
	});
	for (const kept of chosen.windows) {
		const scale = chosen.isWeighted ? kept.weight : 1;
		const own = scale * kept.times[RUNNING];
		const young = kept.after ? 0 : data.captures[kept.capture].after / (kept.duration || 1);

		running += own;
		if (!sampled)
			sink(kept.unattributed, RUNNING, own, own * Math.min(1, young));
		for (const slice of kept.slices)
			sink(slice[0], slice[1], scale * slice[2], scale * slice[3]);
	}
	for (let trace = 0; sampled && trace < all.length; trace++)
		sink(trace, RUNNING, all[trace] * running / sampled, early[trace] * running / sampled);
	return samples;
}

/**
 * Returns the number of samples.
 * @param {Data} data
 * @param {Chosen} chosen
 * @param {number} event
 * @param {Sink} sink
 */
function divide(data, {windows, isWeighted}, event, sink) {
	const isWall = event === WALL_TIME;
	const timed = windows.filter(kept => isWall && kept.scope === "thread");
	const bare = windows.filter(kept =>
		!isWall || (kept.scope !== "thread" && hasTimeClock(data, kept)));
	let samples = 0;

	for (const clock of new Set(data.captures.map(capture => capture.clock))) {
		const alike = timed.filter(kept => data.captures[kept.capture].clock === clock);

		samples += divideWallTime(data, {windows: alike, isWeighted}, sink);
	}
	forEachSample(data, {windows: bare, isWeighted}, event,
		(trace, weight, count, moment, _, holder) => {
			sink(trace, RUNNING, weight, isEarly(data, holder, moment) ? weight : 0);
			samples += count;
		});
	return samples;
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {boolean} isEstimate
 * @returns {Profile}
 */
function emptyProfile({data, event, profiled}, isEstimate) {
	const unit = event < 0 || data.events[event].isTime ? "" : data.events[event].name;
	/** @type {(weight: number) => string} */
	const format = weight =>
		(isEstimate && weight ? "≈" : "") + (unit ? formatCount(weight) : formatDuration(weight));

	return {
		weights: new Float64Array(data.traces.length * CHANNELS),
		samples: 0,
		isDifference: false,
		hasStates: event === WALL_TIME && profiled.windows.some(kept => kept.scope === "thread"),
		unit,
		format,
		amount: weight => `${format(weight)} ${unit}`.trim(),
	};
}

/** @param {import("./selection.js").Selection} selection */
export function makeProfile(selection) {
	const {data, event, whole, picked} = selection;
	// A history is not scaled up, since those of the windows that are not listed may overlap it.
	const profile = emptyProfile(selection, !picked && event !== BEFORE && selection.isEstimate());
	/** @type {(trace: number, state: number, weight: number) => void} */
	const add = (trace, state, weight) => {
		profile.weights[trace * CHANNELS + state] += weight;
	};

	if (whole) {
		const {weights, samples} = whole.profiles[event - BEFORE];

		weights.forEach(entry => add(...entry));
		return {...profile, samples};
	}
	return {...profile, samples: Math.round(divide(data, selection.profiled, event, add))};
}

/**
 * The mean chosen window beside the mean typical one, both from the age of --after.
 * @param {import("./selection.js").Selection} selection
 * @returns {Profile}
 */
export function makeDifference(selection) {
	const {data, event, profiled, typical, picked} = selection;
	const profile = emptyProfile(selection, !picked && !!data.whole);
	const {weights} = profile;
	const slowCount = picked ? 1 : countOf(profiled.windows);
	const typicalCount = countOf(typical.windows);
	const samples = divide(data, profiled, event, (trace, state, weight, early) => {
		if (state !== UNSAMPLED)
			weights[trace * CHANNELS + state] += (weight - early) / slowCount;
	});

	divide(data, typical, event, (trace, state, weight, early) => {
		if (state !== UNSAMPLED) {
			weights[trace * CHANNELS + TYPICAL] += (weight - early) / typicalCount;
			weights[trace * CHANNELS + EARLY] += early / typicalCount;
		}
	});
	return {...profile, samples: Math.round(samples), isDifference: true};
}
