// One window as a sequence of steps: what its thread, or each sampled thread, did in turn.

import {
	BLOCKED, RUNNABLE, RUNNING, UNSAMPLED, WALL_TIME, forEachSample, hasTimeClock,
} from "./data.js";

/**
 * @typedef {object} Step
 * @property {number} age
 * @property {number} length
 * @property {number} state
 * @property {number} thread
 * @property {number} trace a wait's, or the most sampled; -1 if there is none
 * @property {number} count of samples, or of brief waits summed
 * @property {Wait | null} wait
 */

/** @typedef {{age: number, trace: number, weight: number, thread: number}} Tick */

/**
 * Where a trace is in the program's own terms: its innermost user frame, or else its innermost.
 * @param {Data} data
 * @param {number} trace
 */
export function placeOf({traces, frames}, trace) {
	const user = traces[trace].filter(frame => ["user", "probe"].includes(frames[frame].kind));

	return (user.length ? user : traces[trace]).slice(-1)[0];
}

/**
 * @param {Data} data
 * @param {Kept} kept
 */
export function ticksOf(data, kept) {
	const hasClock = data.captures[kept.capture].clock >= 0;
	const isTime = hasTimeClock(data, kept);
	/** @type {Tick[]} */
	const ticks = [];

	forEachSample(data, [kept], hasClock ? WALL_TIME : 0, (trace, weight, time, thread) =>
		ticks.push({age: time - kept.start, trace, weight: isTime ? weight : 0, thread}));
	return ticks.sort((a, b) => a.age - b.age);
}

/** @param {Tick[]} ticks */
function commonestTrace(ticks) {
	/** @type {Map<number, number>} */
	const counts = new Map();
	let best = {trace: -1, count: 0};

	for (const {trace} of ticks) {
		const count = (counts.get(trace) || 0) + 1;

		counts.set(trace, count);
		if (count > best.count)
			best = {trace, count};
	}
	return best.trace;
}

/**
 * Waits have exact times. Between them the thread ran, unless sampling had not begun.
 * @param {Kept} kept
 * @param {Tick[]} ticks
 */
function threadSteps(kept, ticks) {
	/** @type {Step[]} */
	const steps = [];
	let reached = 0;
	let nextTick = 0;
	let unsampled = kept.times[UNSAMPLED];

	/** @type {(state: number, length: number, more?: Partial<Step>) => void} */
	const add = (state, length, more) => {
		const {thread} = kept;

		if (length <= 0)
			return;
		steps.push({age: reached, length, state, thread, trace: -1, count: 0, wait: null, ...more});
		reached += length;
	};
	/** @type {(age: number) => void} */
	const runUntil = age => {
		const blind = Math.min(unsampled, Math.max(0, age - reached));
		const first = nextTick;

		unsampled -= blind;
		add(UNSAMPLED, blind);
		while (age > reached && nextTick < ticks.length && ticks[nextTick].age <= age)
			nextTick++;
		add(RUNNING, age - reached,
			{trace: commonestTrace(ticks.slice(first, nextTick)), count: nextTick - first});
	};

	for (const wait of kept.waits) {
		const [age, blocked, runnable, count, trace] = wait;
		// A sum of brief waits is dated by its last, so the others came before that.
		const start = Math.max(0, age - (blocked + runnable) * (1 - 1 / Math.max(1, count)));

		runUntil(start);
		reached = start;
		add(BLOCKED, blocked, {trace, count, wait});
		add(RUNNABLE, runnable, {trace, count, wait});
	}
	runUntil(kept.duration);
	return steps;
}

/**
 * A wide window has only samples. A thread's step lasts while they follow each other closely.
 * @param {Tick[]} ticks
 * @returns {Step[]}
 */
function sampledSteps(ticks) {
	/** @type {Map<number, Tick[]>} */
	const open = new Map();
	/** @type {Tick[][]} */
	const runs = [];

	for (const tick of ticks) {
		const run = open.get(tick.thread);

		if (run && tick.age - run[run.length - 1].age <= 2 * tick.weight) {
			run.push(tick);
		} else {
			runs.push([tick]);
			open.set(tick.thread, runs[runs.length - 1]);
		}
	}
	return runs.map(run => {
		const {thread, weight} = run[0];
		const age = Math.max(0, run[0].age - weight);
		const length = run[run.length - 1].age - age;
		const trace = commonestTrace(run);

		return {age, length, state: RUNNING, thread, trace, count: run.length, wait: null};
	});
}

/**
 * @param {Kept} kept
 * @param {Tick[]} ticks
 */
export function stepsOf(kept, ticks) {
	return kept.scope === "thread" ? threadSteps(kept, ticks) : sampledSteps(ticks);
}
