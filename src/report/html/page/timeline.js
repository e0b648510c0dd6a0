// The panel of the picked window: its tracks, its steps, and the chosen step's stacks.

import {OPENED, remember} from "./address.js";
import {windowCommand} from "./command.js";
import {
	BEFORE, BLOCKED, RUNNABLE, RUNNING, STATES, UNSAMPLED, durationName, hasDuration, labelName,
	threadName, uidOf, withoutRuntime,
} from "./data.js";
import {element, part} from "./dom.js";
import {counted, formatCount, formatDuration} from "./format.js";
import {frameName} from "./functions.js";
import {Tracks} from "./tracks.js";
import {swatch} from "./states.js";
import {depthOf, sampledSteps, stepsOf, tickEvent, ticksOf} from "./steps.js";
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
 * @returns {string}
 */
function formatAge(ns) {
	if (ns < 0)
		return `−${formatAge(-ns)}`;
	return ns < 1e9 ? formatDuration(ns) : `${(ns / 1e9).toFixed(4)} s`;
}

/**
 * @param {Kept} kept
 * @param {number} before how much of its history is shown
 */
function caveats(kept, before) {
	const {end, outcome, lostSamples, waits, parts, times, duration, beforeSampled = 0} = kept;
	const oneIn = Math.max(...[kept.samples, kept.shared, before ? kept.before : undefined]
		.map(samples => samples ? samples.oneIn : 1));
	const unplaced = waits.reduce((left, [, blocked, runnable]) => left - blocked - runnable,
		times[BLOCKED] + times[RUNNABLE]);

	return [
		outcome,
		ENDINGS[end],
		lostSamples && "some samples were lost",
		oneIn > 1 && `the page has room for only 1 sample in ${oneIn}`,
		beforeSampled < before && `only ${formatDuration(beforeSampled)} of the ` +
			`${formatDuration(before)} before it was sampled`,
		!parts.length && unplaced > duration / 100 &&
			`${formatDuration(unplaced)} of waits have no record, and lie within the running steps`,
	].filter(Boolean).join("; ");
}

/**
 * Why the thread waited, who ended the wait, or had the CPU during it; or what a step rests on.
 * @param {Data} data
 * @param {Step} step
 * @param {string} unit the event that samples count, or "" if they are time
 */
function explainStep(data, {age, state, wait, count, link, waiter}, unit) {
	if (link && (waiter || ![RUNNING, UNSAMPLED].includes(state)))
		return link.words + (link.cgroup.length > 1 ? ` in cgroup ${link.cgroup}` : "");
	if (state === UNSAMPLED)
		return "before sampling began";
	if (!wait && age < 0)
		return `[before], ${counted(count, "sample")}`;
	if (!wait)
		return unit ? `${formatCount(count)} ${unit}` : counted(count, "sample");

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
 * The program's innermost function with its line, and that one's callers.
 * @param {Data} data
 * @param {Step} step
 */
function locateStep(data, {trace, link, state}) {
	if (trace < 0)
		return "";

	const frames = withoutRuntime(data, data.traces[trace]).slice(1).map(at => data.frames[at])
		.filter(({kind}) => kind !== "before");
	const own = frames.filter(({kind}) => ["user", "probe"].includes(kind));
	const names = (own.length ? own : frames).map(({name}) => name).reverse();
	const place = link && state !== RUNNING ? link.place : data.places[trace];
	const callers = names.findIndex(name => name.endsWith(place.split(" (")[0])) + 1;

	return (place ? [place, ...callers ? names.slice(callers) : []] : names)
		.slice(0, 6).join(" < ");
}

/**
 * A step's thread, after what ties it to the step that waited for it.
 * @param {Data} data
 * @param {Step} step
 */
function introduceStep(data, step) {
	const name = threadName(data, step.thread);
	const before = step.waiter && step.waiter.link;

	return before ? `${"\u2003".repeat(depthOf(step) - 1)}↳ ${before.relation} ${name}` : name;
}

/**
 * One list of a trace's frames, innermost first, or none if it has no such frames.
 * @param {Data} data
 * @param {string} title
 * @param {number} trace
 * @param {boolean} ofKernel
 */
function stackList(data, title, trace, ofKernel) {
	const items = withoutRuntime(data, data.traces[trace] || []).slice(1).reverse()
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
		const [from, to] = OPENED.getAll("ages").map(Number);

		this.data = data;
		this.unit = "";
		/** @type {Step | null} */
		this.chosen = null;
		this.tracks = new Tracks(data, step => [
			[
				`${STATES[step.state]} ${formatDuration(step.length)}`,
				explainStep(data, step, this.unit).replace(/^running ?/, ""),
			].filter(Boolean).join(", "),
			locateStep(data, step),
		], step => this.choose(step));
		/** @type {Table<Step>} */
		this.table = new Table(part("steps"), {
			columns: this.makeColumns(),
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
				this.show(selection, selection.picked);
			else
				remember({ages: null});
		});
		if (selection.picked && to > from)
			this.tracks.zoom(from, to - from);
	}

	/** @returns {import("./table.js").Column<Step>[]} */
	makeColumns() {
		const {data} = this;
		const hasPaths = data.links.length > 0;
		const hasOthers = hasPaths || data.request.withBefore ||
			data.windows.some(kept => kept.scope !== "thread");
		/** @type {import("./table.js").Column<Step>} */
		const threadColumn = {
			title: "Thread",
			width: hasPaths ? 230 : 150,
			style: "code",
			key: step => introduceStep(data, step),
		};

		return [
			{...numberColumn("Age", step => step.age, formatAge), width: 96},
			numberColumn("Length", step => step.length, formatDuration),
			{
				title: "State",
				width: 104,
				key: step => step.state,
				cell: step => swatch(STATES[step.state], STATES[step.state]),
			},
			...hasOthers ? [threadColumn] : [],
			{
				title: "Cause",
				width: data.quotas.length && !hasPaths ? 580 : 240,
				style: "code",
				key: step => explainStep(data, step, this.unit),
			},
			{title: "Where", style: "code", key: step => locateStep(data, step)},
		];
	}

	/**
	 * @param {import("./selection.js").Selection} selection
	 * @param {Kept} kept
	 */
	show({data, clock, event}, kept) {
		const ticked = tickEvent(data, kept, event);
		const ticks = ticksOf(data, kept, ticked);
		const before = event === BEFORE ? data.captures[kept.capture].before : 0;
		const history = before ? ticksOf(data, kept, BEFORE) : [];
		const steps = [...sampledSteps(kept, history, [], -before), ...stepsOf(data, kept, ticks)];
		const {name: unit, isTime} = data.events[ticked] || {name: "", isTime: true};

		this.unit = isTime ? "" : unit;
		part("picked").textContent = `Window ${uidOf(data, kept)}: ` +
			(hasDuration(kept) ? durationName(kept) : "duration unknown");
		part("picked-facts").textContent = [
			threadName(data, kept.thread),
			`${clock.full(kept.moment)} ${clock.zone(kept.moment).name}`,
			...kept.cgroup < 0 || data.cgroups[kept.cgroup] === "/" ? [] :
				[`cgroup ${data.cgroups[kept.cgroup]}`],
			...kept.counts.map(([name, value]) => value === null ?
				`${data.countNames[name]} unknown (${data.whyNoCount})` :
				`${formatCount(value)} ${data.countNames[name]}`),
		].join(" · ");
		part("picked-remarks").textContent = caveats(kept, before);
		part("picked-label").textContent = kept.label < 0 ? "" : labelName(data, kept.label);
		part("picked-command").textContent = windowCommand(data, kept);
		this.tracks.show(kept, steps, [...history, ...ticks], before);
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
