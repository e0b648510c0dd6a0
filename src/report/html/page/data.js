// Unpacks the embedded data, and reads its packed parts.

import {part} from "./dom.js";
import {formatDuration} from "./format.js";

export const STATES = ["running", "runnable", "blocked", "unsampled"];
export const RUNNING = 0;
export const RUNNABLE = 1;
export const BLOCKED = 2;
export const UNSAMPLED = 3;
// In place of an event. The first is CPU time in a window that is wider than a thread.
export const WALL_TIME = -1;
export const BEFORE = -2;

/**
 * Puts every time on one axis, and the baseline windows apart.
 * @param {Data} data
 */
function arrange(data) {
	const {windows, periods, captures} = data;

	for (const kept of windows)
		kept.moment = captures[kept.capture].started + kept.start;
	for (const period of periods) {
		const {started} = captures[period.capture];

		period.span = [started + period.span[0], started + period.span[1]];
	}
	data.windows = windows.filter(kept => !kept.isBaseline);
	data.baselines = windows.filter(kept => kept.isBaseline);
	return data;
}

/** @returns {Promise<Data[]>} */
export async function loadData() {
	const packed = atob(part("data").textContent || "");
	const bytes = new Uint8Array(packed.length);

	for (let at = 0; at < packed.length; at++)
		bytes[at] = packed.charCodeAt(at);

	const stream = /** @type {ReadableStream<Uint8Array>} */ (new Response(bytes).body);
	const rules = await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).json();

	return rules.map(arrange);
}

/**
 * What the profile can be of, with the name of each.
 * @param {Data} data
 */
export function eventChoices({windows, events, event, request}) {
	const kinds = new Set(windows.map(({scope}) => scope === "thread" ? "wall" : "CPU"));
	const choices = new Map(request.withBefore ? [[BEFORE, "[before]"]] : []);

	if (!request.oneEvent)
		choices.set(WALL_TIME, `${[...kinds].join(" or ")} time`);
	events.forEach(({name}, index) => {
		if (!request.oneEvent || index === event)
			choices.set(index, name);
	});
	return choices;
}

/**
 * Whether the weights of a window's clock samples are nanoseconds.
 * @param {Data} data
 * @param {Kept} kept
 */
export function hasTimeClock({captures, events}, kept) {
	const {clock} = captures[kept.capture];

	return clock >= 0 && events[clock].isTime;
}

/**
 * How many windows some listed ones stand for.
 * @param {Kept[]} windows
 */
export function countOf(windows) {
	return Math.round(windows.reduce((sum, kept) => sum + kept.weight, 0));
}

/**
 * The windows' time in each state.
 * @param {Chosen} chosen
 */
export function sumTimes({windows, isWeighted}) {
	return STATES.map((_, state) =>
		windows.reduce((sum, kept) => sum + (isWeighted ? kept.weight : 1) * kept.times[state], 0));
}

/** @param {number[]} values */
export function sumOf(values) {
	return values.reduce((sum, value) => sum + value, 0);
}

/**
 * @param {Data} data
 * @param {number} thread
 */
export function threadName(data, thread) {
	const {pid, tid, comm} = data.threads[thread];

	return pid ? `${comm} ${tid}` : comm;
}

/**
 * A thread of the runtime's own, such as a collector's, keeps its frames: it has no others.
 * @param {Data} data
 * @param {number[]} trace
 */
export function withoutRuntime({frames}, trace) {
	const stack = trace.slice(1);
	const folds = stack.some(frame => ["user", "library"].includes(frames[frame].kind));

	return folds ? [trace[0], ...stack.filter(frame => frames[frame].kind !== "runtime")] : trace;
}

/**
 * @param {Data} data
 * @param {Kept} kept
 */
export function uidOf(data, kept) {
	return `${data.captures[kept.capture].tag}-${kept.id}`;
}

/**
 * An abandoned window has no true end, and so no duration.
 * @param {Kept} kept
 */
export function hasDuration(kept) {
	return kept.end !== "abandoned";
}

/** @param {Kept} kept */
export function durationName(kept) {
	return hasDuration(kept) ? formatDuration(kept.duration) : "unknown";
}

/**
 * @param {Data} data
 * @param {number} label
 */
export function labelName(data, label) {
	return label < 0 ? "(no label)" : data.labels[label];
}

/**
 * @param {Data} data
 * @param {Kept} kept
 */
export function labelGroup(data, kept) {
	return kept.label < 0 ? -1 : data.groupOfLabel[kept.label];
}

/**
 * @param {Data} data
 * @param {number} group
 */
export function groupName(data, group) {
	return group < 0 ? labelName(data, group) : data.labelGroups[group].name;
}
