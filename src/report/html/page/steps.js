// One window as a sequence of steps: what its thread did in turn, and those that it waited for.

import {BEFORE, BLOCKED, RUNNABLE, RUNNING, UNSAMPLED} from "./data.js";
import {forEachSample} from "./samples.js";

// Counted events with less than this part of the window between them are one step.
const EVENT_GAP = 0.01;

/**
 * @typedef {object} Step
 * @property {number} age
 * @property {number} length
 * @property {number} state
 * @property {number} thread
 * @property {number} trace a wait's, or the most sampled; -1 if there is none
 * @property {number} count of samples, of the event that they count, or of brief waits summed
 * @property {Wait | null} wait
 * @property {Link} [link] on a critical path
 * @property {Step} [waiter] the step that waited for this one
 * @property {boolean} [isAside] its thread is also earlier in the chain, and did this instead
 */

/**
 * A sample. It covers `length` before it, or if its event is not time, none.
 * @typedef {{age: number, length: number, count: number, trace: number, thread: number}} Tick
 */

/**
 * The event that a window's timeline shows the samples of, while the profile is of another.
 * @param {Data} data
 * @param {Kept} kept
 * @param {number} event
 */
export function tickEvent({captures, request, event: first}, kept, event) {
	if (request.oneEvent)
		return first;
	return event < 0 ? Math.max(0, captures[kept.capture].clock) : event;
}

/**
 * @param {Data} data
 * @param {Kept} kept
 * @param {number} event not WALL_TIME
 */
export function ticksOf(data, kept, event) {
	const isTime = event === BEFORE || (event < data.events.length && data.events[event].isTime);
	/** @type {Tick[]} */
	const ticks = [];

	forEachSample(data, {windows: [kept], isWeighted: false}, event,
		(trace, weight, count, moment, thread) => ticks.push({
			age: moment - kept.moment,
			length: isTime ? weight : 0,
			count: isTime ? count : weight,
			trace,
			thread,
		}));
	return ticks.sort((a, b) => a.age - b.age);
}

/** @param {Tick[]} ticks */
function sumUpTicks(ticks) {
	return {trace: commonestTrace(ticks), count: ticks.reduce((sum, tick) => sum + tick.count, 0)};
}

/**
 * A sum of brief waits is dated by its last, so the others came before that.
 * @param {Kept} kept
 * @param {Wait} wait
 * @returns {Step[]}
 */
function waitSteps({thread}, wait) {
	const [age, blocked, runnable, count, trace] = wait;
	const start = Math.max(0, age - (blocked + runnable) * (1 - 1 / Math.max(1, count)));

	return [
		{age: start, length: blocked, state: BLOCKED, thread, trace, count, wait},
		{age: start + blocked, length: runnable, state: RUNNABLE, thread, trace, count, wait},
	].filter(step => step.length > 0);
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
		add(RUNNING, age - reached, sumUpTicks(ticks.slice(first, nextTick)));
	};

	for (const step of kept.waits.flatMap(wait => waitSteps(kept, wait))) {
		runUntil(step.age);
		steps.push(step);
		reached = step.age + step.length;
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
		Object.assign(step, sumUpTicks(ticks.slice(first, next)));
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
 * Where only samples tell what threads did, a step lasts while they follow each other closely.
 * @param {Kept} kept
 * @param {Tick[]} ticks
 * @param {Step[]} waits of the window's own thread, in order; each ends a step of that thread
 * @param {number} start the age from which there can be samples
 * @returns {Step[]}
 */
export function sampledSteps(kept, ticks, waits, start) {
	/** @type {Map<number, Tick[]>} */
	const open = new Map();
	/** @type {{age: number, run: Tick[]}[]} */
	const runs = [];
	let resumed = start;
	let next = 0;

	for (const tick of ticks) {
		for (; next < waits.length && waits[next].age < tick.age; next++) {
			resumed = Math.min(tick.age, waits[next].age + waits[next].length);
			open.delete(kept.thread);
		}

		const run = open.get(tick.thread);
		const gap = 2 * tick.length || EVENT_GAP * kept.duration;
		const earliest = tick.thread === kept.thread ? resumed : start;

		if (run && tick.age - run[run.length - 1].age <= gap) {
			run.push(tick);
		} else {
			runs.push({age: Math.max(earliest, tick.age - tick.length), run: [tick]});
			open.set(tick.thread, runs[runs.length - 1].run);
		}
	}
	return runs.map(({age, run}) => ({
		age, length: run[run.length - 1].age - age, state: RUNNING, thread: run[0].thread,
		wait: null, ...sumUpTicks(run),
	}));
}

/**
 * @param {Data} data
 * @param {Kept} kept
 * @param {Tick[]} ticks
 */
export function stepsOf(data, kept, ticks) {
	if (kept.parts.length)
		return pathSteps(data, kept, ticks);
	if (kept.scope === "thread")
		return threadSteps(kept, ticks);

	const waits = kept.waits.flatMap(wait => waitSteps(kept, wait));

	return [...waits, ...sampledSteps(kept, ticks, waits, 0)];
}

/**
 * How many steps wait, one for the next, down to this one.
 * @param {Step} step
 * @returns {number}
 */
export function depthOf({waiter}) {
	return waiter ? depthOf(waiter) + 1 : 0;
}
