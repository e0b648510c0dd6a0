// Divides the chosen windows' time, or one event, among traces.

import {
	BLOCKED, RUNNABLE, RUNNING, UNSAMPLED, WALL_TIME, forEachSample, hasTimeClock,
} from "./data.js";
import {clamp, formatCount, formatDuration} from "./format.js";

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
 * @property {(weight: number) => string} format
 */

/**
 * Running time is known exactly, and the samples of all the windows together only divide it.
 * @param {Data} data
 * @param {Kept[]} windows of thread scope, with the same clock
 * @param {Float64Array} weights
 */
function addWallTime(data, windows, weights) {
	const running = windows.reduce((sum, kept) => sum + kept.times[RUNNING], 0);
	const bare = new Float64Array(data.traces.length);
	let sampled = 0;
	let samples = 0;

	forEachSample(data, windows, WALL_TIME, (trace, weight) => {
		bare[trace] += weight;
		sampled += weight;
		samples++;
	});
	for (let trace = 0; sampled && trace < bare.length; trace++)
		weights[trace * CHANNELS + RUNNING] += bare[trace] * running / sampled;
	for (const kept of windows) {
		if (!sampled)
			weights[kept.unattributed * CHANNELS + RUNNING] += kept.times[RUNNING];
		for (const [trace, state, weight] of kept.slices)
			weights[trace * CHANNELS + state] += weight;
	}
	return samples;
}

/**
 * @param {Data} data
 * @param {Kept[]} windows
 * @param {number} event
 * @returns {Profile}
 */
export function makeProfile(data, windows, event) {
	const weights = new Float64Array(data.traces.length * CHANNELS);
	const isWall = event === WALL_TIME;
	const timed = windows.filter(kept => isWall && kept.scope === "thread");
	const bare = windows.filter(kept =>
		!isWall || (kept.scope !== "thread" && hasTimeClock(data, kept)));
	let samples = 0;

	for (const clock of new Set(data.captures.map(capture => capture.clock))) {
		samples += addWallTime(data,
			timed.filter(kept => data.captures[kept.capture].clock === clock), weights);
	}
	forEachSample(data, bare, event, (trace, weight) => {
		weights[trace * CHANNELS + RUNNING] += weight;
		samples++;
	});
	return {
		weights,
		samples,
		isDifference: false,
		hasStates: isWall,
		format: isWall || data.events[event].isTime ? formatDuration : formatCount,
	};
}

/**
 * A wait is reported whole, but the baseline is compared only from the age of --after on.
 * @param {Kept} kept
 * @param {Float64Array} weights
 */
function dropEarlyWaits({waits, after}, weights) {
	/** @type {(at: number, weight: number) => void} */
	const drop = (at, weight) => {
		weights[at] = Math.max(0, weights[at] - weight);
	};

	for (const [age, blocked, runnable, , trace] of waits) {
		drop(trace * CHANNELS + BLOCKED, clamp(after - age, 0, blocked));
		drop(trace * CHANNELS + RUNNABLE, clamp(after - age - blocked, 0, runnable));
	}
}

/**
 * The mean chosen window beside the mean baseline window, over the same ages.
 * @param {Data} data
 * @param {Kept[]} windows
 * @param {number} event
 * @returns {Profile}
 */
export function makeDifference(data, windows, event) {
	const profile = makeProfile(data, windows, event);
	const {weights} = profile;

	if (event === WALL_TIME)
		windows.forEach(kept => dropEarlyWaits(kept, weights));
	for (let at = 0; at < weights.length; at++)
		weights[at] = at % CHANNELS === UNSAMPLED ? 0 : weights[at] / (windows.length || 1);
	for (const [trace, typical, early] of data.baselines[event + 1].contrasts) {
		weights[trace * CHANNELS + TYPICAL] += typical;
		weights[trace * CHANNELS + EARLY] += early;
	}
	return {...profile, isDifference: true};
}
