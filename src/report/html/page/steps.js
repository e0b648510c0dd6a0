// One window as a sequence of steps: what its thread did in turn, and those that it waited for.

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
 * @property {Link} [link] on a critical path
 * @property {Step} [waiter] the step that waited for this one
 * @property {boolean} [isAside] its thread is also earlier in the chain, and did this instead
 */

/** @typedef {{age: number, trace: number, weight: number, thread: number}} Tick */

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
 * A link does not say its state, but its reason nearly does.
 * @param {Link} link
 */
function stateOf({reason}) {
	if (["cpu", "probe"].includes(reason))
		return RUNNING;
	if (["preempted", "throttled"].includes(reason))
		return RUNNABLE;
	return reason === "unsampled" ? UNSAMPLED : BLOCKED;
}

/**
 * Whether a link goes on with a step. A running thread may move between stacks.
 * @param {Step | undefined} step
 * @param {Link} link
 * @param {number} state
 */
function continues(step, link, state) {
	return step && step.link && step.thread === link.thread && step.state === state &&
		step.link.words === link.words && (state === RUNNING || step.trace === link.trace);
}

/**
 * Gives each running step the stack that it spent the longest in.
 * @param {Step[]} steps
 * @param {Map<Step, Map<number, number>>} times by trace
 * @param {Tick[]} ticks
 */
function placeRunning(steps, times, ticks) {
	let next = 0;

	for (const step of steps.filter(({state}) => state === RUNNING)) {
		const first = next;

		if (step.waiter) {
			[[step.trace]] = [...times.get(step) || []].sort((a, b) => b[1] - a[1]);
			continue;
		}
		while (next < ticks.length && ticks[next].age <= step.age + step.length)
			next++;
		step.trace = commonestTrace(ticks.slice(first, next));
		step.count = next - first;
	}
}

/**
 * Each part of a critical path gives a step for each link of its chain.
 * @param {Data} data
 * @param {Kept} kept
 * @param {Tick[]} ticks
 */
function pathSteps({links}, kept, ticks) {
	/** @type {Step[]} */
	const steps = [];
	/** @type {Map<Step, Map<number, number>>} */
	const times = new Map();
	/** @type {Step[]} the steps of the part before, from the window's own thread to the root */
	let open = [];

	for (const [age, length, ownState, first] of kept.parts) {
		/** @type {Step[]} */
		const chain = [];

		for (let link = links[first]; link; link = links[link.next]) {
			const {thread, trace} = link;
			const waiter = chain[chain.length - 1];
			const state = waiter ? stateOf(link) : ownState;
			let step = open[chain.length];

			if (!continues(step, link, state) || step.waiter !== waiter) {
				const isAside = chain.some(earlier => earlier.thread === thread);

				step = {
					age, length, state, thread, trace, count: 0, wait: null, link, waiter, isAside,
				};
				steps.push(step);
			}

			const traces = times.get(step) || new Map();

			step.length = age + length - step.age;
			times.set(step, traces.set(trace, (traces.get(trace) || 0) + length));
			chain.push(step);
		}
		open = chain;
	}
	placeRunning(steps, times, ticks);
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
 * @param {Data} data
 * @param {Kept} kept
 * @param {Tick[]} ticks
 */
export function stepsOf(data, kept, ticks) {
	if (kept.parts.length)
		return pathSteps(data, kept, ticks);
	return kept.scope === "thread" ? threadSteps(kept, ticks) : sampledSteps(ticks);
}

/**
 * How many steps wait, one for the next, down to this one.
 * @param {Step} step
 * @returns {number}
 */
export function depthOf({waiter}) {
	return waiter ? depthOf(waiter) + 1 : 0;
}
