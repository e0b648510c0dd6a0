// The panel of the picked window: its tracks, its steps, and the chosen step's stacks.

import {
	BLOCKED, RUNNABLE, RUNNING, STATES, UNSAMPLED, durationName, hasDuration, labelName, openedAt,
	threadName, windowName,
} from "./data.js";
import {element, part} from "./dom.js";
import {counted, formatCount, formatDuration} from "./format.js";
import {frameName} from "./functions.js";
import {Tracks} from "./tracks.js";
import {swatch} from "./states.js";
import {placeOf, stepsOf, ticksOf} from "./steps.js";
import {Table} from "./table.js";
import {numberColumn} from "./windows.js";

/** @typedef {import("./steps.js").Step} Step */

const ENDINGS = {
	close: "",
	timeout: "still open at --timeout",
	exit: "its thread exited",
	stop: "still open when recording stopped",
	abandoned: "abandoned, so its true end is unknown",
};

/**
 * Late in a long window, three digits would not tell steps apart.
 * @param {number} ns
 */
function formatAge(ns) {
	return ns < 1e9 ? formatDuration(ns) : `${(ns / 1e9).toFixed(4)} s`;
}

/** @param {Kept} kept */
function caveats({end, lostSamples, waits, times, duration}) {
	const unplaced = waits.reduce((left, [, blocked, runnable]) => left - blocked - runnable,
		times[BLOCKED] + times[RUNNABLE]);

	return [
		ENDINGS[end],
		lostSamples && "some samples were lost",
		unplaced > duration / 100 &&
			`${formatDuration(unplaced)} of waits have no record, and lie within the running steps`,
	].filter(Boolean).join("; ");
}

/**
 * Who ended a wait, or had the CPU during it; or what a step rests on.
 * @param {Data} data
 * @param {Step} step
 */
function explainStep(data, {state, wait, count}) {
	if (state === UNSAMPLED)
		return "before sampling began";
	if (!wait)
		return counted(count, "sample");

	const [, , , , , waker, , holder, throttled, quota] = wait;
	const [verb, other] = state === BLOCKED ? ["woken by", waker] : ["CPU held by", holder];
	const cause = [
		state === RUNNABLE && throttled &&
			`throttled for ${formatDuration(throttled)}: ${data.quotas[quota]}`,
		other >= 0 && `${verb} ${threadName(data, other)}`,
	].filter(Boolean).join("; for the rest, ");

	return count > 1 ? `${formatCount(count)} brief waits${cause && `, last ${cause}`}` : cause;
}

/**
 * The innermost user functions, as one line. The innermost alone is often just a system call.
 * @param {Data} data
 * @param {Step} step
 */
function locateStep(data, {trace}) {
	if (trace < 0)
		return "";

	const frames = data.traces[trace];

	return frames.slice(1, frames.lastIndexOf(placeOf(data, trace)) + 1).slice(-6).reverse()
		.map(frame => data.frames[frame].name).join(" < ");
}

/**
 * One list of a trace's frames, innermost first, or none if it has no such frames.
 * @param {Data} data
 * @param {string} title
 * @param {number} trace
 * @param {boolean} ofKernel
 */
function stackList(data, title, trace, ofKernel) {
	const items = (data.traces[trace] || []).slice(1).reverse()
		.filter(frame => (data.frames[frame].kind === "kernel") === ofKernel)
		.map(frame => element("li", "", frameName(data, frame)));

	for (const item of items)
		item.title = item.textContent || "";
	return items.length ?
		[element("div", "", element("h3", "", title), element("ol", "code", ...items))] : [];
}

export class Timeline {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		const {data} = selection;
		const isWide = data.windows.some(kept => kept.scope !== "thread");
		/** @type {import("./table.js").Column<Step>} */
		const threadColumn = {
			title: "Thread", width: 150, style: "code", key: step => threadName(data, step.thread),
		};

		this.data = data;
		/** @type {Step | null} */
		this.chosen = null;
		this.tracks = new Tracks(data, step => [
			[`${STATES[step.state]} ${formatDuration(step.length)}`, explainStep(data, step)]
				.filter(Boolean).join(", "),
			locateStep(data, step),
		], step => this.choose(step));
		/** @type {Table<Step>} */
		this.table = new Table(part("steps"), {
			columns: [
				{...numberColumn("Age", step => step.age, formatAge), width: 96},
				numberColumn("Length", step => step.length, formatDuration),
				{
					title: "State",
					width: 104,
					key: step => step.state,
					cell: step => swatch(STATES[step.state], STATES[step.state]),
				},
				...isWide ? [threadColumn] : [],
				{
					title: "Cause",
					width: isWide ? 130 : data.quotas.length ? 580 : 240,
					style: "code",
					key: step => explainStep(data, step),
				},
				{title: "Where", style: "code", key: step => locateStep(data, step)},
			],
			sortBy: "Age",
			ascending: true,
			choose: step => this.choose(step),
			isChosen: step => step === this.chosen,
		});
		part("unpick").addEventListener("click", () => {
			selection.pick(null);
			part("filters").focus({preventScroll: true});
		});
		selection.follow(() => {
			part("timeline").hidden = !selection.picked;
			if (selection.picked)
				this.show(selection.picked);
		});
	}

	/** @param {Kept} kept */
	show(kept) {
		const {data} = this;
		const ticks = ticksOf(data, kept);
		const steps = stepsOf(kept, ticks);

		part("picked").textContent = `Window ${windowName(data, kept)}: ` +
			(hasDuration(kept) ? durationName(kept) : "duration unknown");
		part("picked-facts").textContent = [
			threadName(data, kept.thread),
			`${openedAt(data, kept)} UTC`,
			...kept.counts.map(([name, value]) => value === null ?
				`${data.countNames[name]} unknown (${data.whyNoCount})` :
				`${formatCount(value)} ${data.countNames[name]}`),
		].join(" · ");
		part("picked-remarks").textContent = caveats(kept);
		part("picked-label").textContent = kept.label < 0 ? "" : labelName(data, kept.label);
		this.tracks.show(kept, steps, ticks);
		this.table.show(steps);
		this.choose(steps.filter(step => step.trace >= 0)
			.sort((a, b) => b.length - a.length)[0] || null);
	}

	/** @param {Step | null} step */
	choose(step) {
		const {data} = this;

		this.chosen = step;
		this.tracks.mark(step);
		this.table.reveal();
		part("stacks").replaceChildren();
		if (!step)
			return;

		const title = step.state === RUNNING ? "Most sampled stack" : "Waiting at";
		const wakerTrace = step.wait && step.state === BLOCKED ? step.wait[6] : -1;

		part("stacks").append(...stackList(data, title, step.trace, false),
			...stackList(data, "In the kernel", step.trace, true),
			...stackList(data, "Woken from", wakerTrace, true));
	}
}
