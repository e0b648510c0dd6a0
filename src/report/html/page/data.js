// Unpacks the embedded data, and reads its packed parts.

import {part} from "./dom.js";
import {formatDuration} from "./format.js";

export const STATES = ["running", "runnable", "blocked", "unsampled"];
export const RUNNING = 0;
export const RUNNABLE = 1;
export const BLOCKED = 2;
export const UNSAMPLED = 3;
export const WALL_TIME = -1;

// Places in a sample. Its gap counts from the sample before, or from its window's start.
const SAMPLE = {gap: 0, trace: 1, weight: 2, event: 3, thread: 4, cpu: 5};
const SAMPLE_FIELDS = 6;

/** @returns {Promise<Data[]>} */
export function loadData() {
	const packed = atob(part("data").textContent || "");
	const bytes = new Uint8Array(packed.length);

	for (let at = 0; at < packed.length; at++)
		bytes[at] = packed.charCodeAt(at);

	const stream = /** @type {ReadableStream<Uint8Array>} */ (new Response(bytes).body);

	return new Response(stream.pipeThrough(new DecompressionStream("deflate"))).json();
}

/**
 * Windows that share this key admit each other's samples while both are open.
 * @param {Kept} kept
 * @param {number} pid
 * @param {number} cpu
 */
function reach(kept, pid, cpu) {
	return kept.scope === "process" ? pid : kept.scope === "cpu" ? cpu : 0;
}

/**
 * When wide windows were sampled: by capture and reach, spans in order that do not overlap.
 * @param {Data} data
 * @param {Kept[]} windows
 */
function coverage(data, windows) {
	/** @type {Map<number, Span[]>[]} */
	const covered = data.captures.map(() => new Map());

	for (const kept of windows.slice().sort((a, b) => a.start + a.after - b.start - b.after)) {
		const key = reach(kept, data.threads[kept.thread].pid, kept.cpu);
		const spans = covered[kept.capture].get(key) || [];
		const last = spans[spans.length - 1];
		const end = kept.start + kept.duration;

		if (last && kept.start + kept.after <= last[1])
			last[1] = Math.max(last[1], end);
		else
			spans.push([kept.start + kept.after, end]);
		covered[kept.capture].set(key, spans);
	}
	return covered;
}

/**
 * @param {Span[]} spans
 * @param {number} time
 */
function isCovered(spans, time) {
	let low = 0;
	let high = spans.length;

	while (low < high) {
		const middle = (low + high) >> 1;

		if (spans[middle][1] < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low < spans.length && spans[low][0] <= time;
}

/**
 * Visits, once each, the samples of an event that any of the windows admits.
 * @param {Data} data
 * @param {Kept[]} windows
 * @param {number} event
 * @param {(trace: number, weight: number, time: number, thread: number) => void} visit
 */
export function forEachSample(data, windows, event, visit) {
	const wide = windows.filter(kept => kept.scope !== "thread");
	const covered = coverage(data, wide);
	const chosen = new Set(wide);
	const others = wide.length ? data.windows.filter(kept => !chosen.has(kept)) : [];

	/**
	 * @param {Kept} holder
	 * @param {Map<number, Span[]> | null} only
	 */
	function scan(holder, only) {
		const {samples} = holder;
		const wanted = event === WALL_TIME ? data.captures[holder.capture].clock : event;
		let time = holder.start;

		for (let at = 0; at < samples.length; at += SAMPLE_FIELDS) {
			const thread = samples[at + SAMPLE.thread];
			const cpu = samples[at + SAMPLE.cpu];
			const spans = only && only.get(reach(holder, data.threads[thread].pid, cpu));
			const weight = samples[at + SAMPLE.weight];

			time += samples[at + SAMPLE.gap];
			if (only && !(spans && isCovered(spans, time)))
				continue;
			if (samples[at + SAMPLE.event] === wanted)
				visit(samples[at + SAMPLE.trace], weight, time, thread);
		}
	}

	for (const kept of windows)
		scan(kept, null);
	for (const kept of others) {
		if (covered[kept.capture].size)
			scan(kept, covered[kept.capture]);
	}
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
 * The windows' time in each state.
 * @param {Kept[]} windows
 */
export function sumTimes(windows) {
	return STATES.map((_, state) => windows.reduce((sum, kept) => sum + kept.times[state], 0));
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
 * A window's id, after the number of its capture if there are several.
 * @param {Data} data
 * @param {Kept} kept
 */
export function windowName(data, kept) {
	return data.captures.length > 1 ? `${kept.capture + 1}:${kept.id}` : `${kept.id}`;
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

/**
 * When a window opened, as "2026-01-31 12:00:00.000".
 * @param {Data} data
 * @param {Kept} kept
 */
export function openedAt(data, kept) {
	const date = new Date(Date.parse(data.captures[kept.capture].started) + kept.start / 1e6);

	return (date.toJSON() || "").replace("T", " ").replace("Z", "");
}
