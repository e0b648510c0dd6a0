// Draws a window's steps against its age, with a track for each thread, linked where one waited
// for another. A drag zooms in.

import {remember} from "./address.js";
import {Axis, drawBottomAxis} from "./axis.js";
import {Surface, themed} from "./canvas.js";
import {RUNNABLE, RUNNING, STATES, threadName} from "./data.js";
import {hideTooltip, onKeys, part, showTooltip} from "./dom.js";
import {clamp, formatTick} from "./format.js";
import {depthOf} from "./steps.js";

/** @typedef {import("./steps.js").Step} Step */

const TRACKS = {height: 26, ticks: 12, bottom: 22, names: 180, most: 12, closest: 1000};
const ARROW = {head: 4, leastStep: 6};

/**
 * A thread's track; or its second, for what it did while the window was queued for it.
 * @param {{thread: number, isAside?: boolean}} step
 */
function trackKey({thread, isAside}) {
	return isAside ? -1 - thread : thread;
}

export class Tracks {
	/**
	 * @param {Data} data
	 * @param {(step: Step) => string[]} describe what happened, and where
	 * @param {(step: Step) => void} choose
	 */
	constructor(data, describe, choose) {
		this.data = data;
		this.describe = describe;
		/** @type {Span} all that can be shown; its history is before 0 */
		this.whole = [0, 1];
		/** @type {Span} */
		this.ages = [0, 1];
		/** @type {Step[]} */
		this.steps = [];
		/** @type {import("./steps.js").Tick[]} */
		this.ticks = [];
		/** @type {number[]} track keys, along the chain; those past the last track share it */
		this.threads = [];
		/** @type {Map<number, number>} */
		this.trackOf = new Map();
		/** @type {Step | null} */
		this.chosen = null;
		this.surface = new Surface(part("tracks"), () => this.draw());
		this.outline = this.surface.addOverlay("outline");
		this.listen(choose);
	}

	/** @param {(step: Step) => void} choose */
	listen(choose) {
		/** @type {(shift: number, scale: number) => void} */
		const move = (shift, scale) => {
			const length = this.ages[1] - this.ages[0];
			const middle = this.ages[0] + (0.5 + shift) * length;

			this.zoom(middle - scale * length / 2, scale * length);
		};

		this.surface.listen({
			hover: point => {
				const step = this.stepAt(point);
				const [title, ...lines] = step ? this.describe(step) : [];

				if (step)
					showTooltip(this.surface.onScreen(point), title, lines);
				else
					hideTooltip();
			},
			click: point => {
				const step = this.stepAt(point);

				if (step)
					choose(step);
			},
			drag: (from, to) => {
				const [low, high] = [from, to].map(({x}) => this.across.value(x));

				this.zoom(low, high - low);
			},
		});
		part("whole").addEventListener("click", () => this.zoom(-Infinity, Infinity));
		onKeys(this.surface.box, {
			ArrowLeft: () => move(-0.25, 1),
			ArrowRight: () => move(0.25, 1),
			ArrowUp: () => move(0, 0.5),
			ArrowDown: () => move(0, 2),
		});
	}

	/**
	 * @param {Kept} kept
	 * @param {Step[]} steps
	 * @param {import("./steps.js").Tick[]} ticks
	 * @param {number} before how much of its history to show
	 */
	show(kept, steps, ticks, before) {
		const ranks = new Map([[kept.thread, {depth: -1, busy: 0}]]);

		for (const step of steps) {
			const {depth, busy} = ranks.get(trackKey(step)) || {depth: Infinity, busy: 0};

			ranks.set(trackKey(step),
				{depth: Math.min(depth, depthOf(step)), busy: busy + step.length});
		}
		this.threads = [...ranks].sort(([, a], [, b]) => a.depth - b.depth || b.busy - a.busy)
			.map(([key]) => key);
		this.trackOf = new Map(this.threads
			.map((thread, track) => [thread, Math.min(track, TRACKS.most - 1)]));
		this.whole = [-before, Math.max(1, kept.duration)];
		this.steps = steps;
		this.ticks = ticks;
		this.zoom(-Infinity, Infinity);
	}

	/**
	 * @param {number} from
	 * @param {number} length
	 */
	zoom(from, length) {
		const [first, last] = this.whole;
		const shown = Math.min(last - first, Math.max(TRACKS.closest, Math.round(length)));
		const low = clamp(Math.round(from), first, last - shown);

		this.ages = [low, low + shown];
		part("whole").hidden = shown === last - first;
		remember({ages: shown === last - first ? null : this.ages.map(String)});
		this.draw();
	}

	get across() {
		const {width} = this.surface;

		return new Axis("linear", this.ages,
			[this.threads.length > 1 ? Math.min(TRACKS.names, width / 3) : 0, width - 8]);
	}

	/** @param {{thread: number, isAside?: boolean}} step */
	top(step) {
		return (this.trackOf.get(trackKey(step)) || 0) * (TRACKS.height + TRACKS.ticks);
	}

	/**
	 * @param {Axis} across
	 * @param {Step} step
	 */
	extent(across, step) {
		return [step.age, step.age + step.length]
			.map(age => Math.round(across.pixel(clamp(age, ...this.ages))));
	}

	/** @param {import("./canvas.js").Point} point */
	stepAt({x, y}) {
		const {across} = this;
		const inTrack = this.steps.filter(step =>
			y >= this.top(step) && y < this.top(step) + TRACKS.height + TRACKS.ticks);
		/** @type {(slack: number) => Step | undefined} */
		const within = slack => inTrack.find(({age, length}) =>
			across.pixel(age) <= x + slack && across.pixel(age + length) >= x - slack);

		return within(0) || within(3);
	}

	/** @param {Step | null} step */
	mark(step) {
		this.chosen = step;
		this.outline.hidden = true;
		if (step && step.age <= this.ages[1] && step.age + step.length >= this.ages[0]) {
			const [left, right] = this.extent(this.across, step);
			const y = this.top(step);

			this.surface.cover(this.outline, {x: left, y}, {x: right, y: y + TRACKS.height});
		}
	}

	/** @param {Step} step */
	caption(step) {
		const [what, where] = this.describe(step);

		if (step.link && step.state !== RUNNING)
			return [step.link.words, step.link.place].filter(Boolean).join(" in ");
		return (step.state === RUNNING && where) || what;
	}

	/**
	 * An arrow to each step from the last of each thread that it waited for in turn.
	 * @param {CanvasRenderingContext2D} pen
	 */
	drawLinks(pen) {
		const {across} = this;
		/** @type {Map<Step, Step[]>} */
		const ends = new Map();

		for (const step of this.steps) {
			const others = step.waiter && ends.get(step.waiter) || [];

			if (others.length && others[others.length - 1].thread === step.thread)
				others.pop();
			others.push(step);
			if (step.waiter)
				ends.set(step.waiter, others);
		}
		pen.fillStyle = themed("text");
		for (const step of [...ends.values()].flat()) {
			const [left, right] = this.extent(across, step);
			const [first, last] = step.waiter ? this.extent(across, step.waiter) : [0, 0];

			if (!step.waiter || (right === last ? last - first : right - left) < ARROW.leastStep)
				continue;

			const x = right - ARROW.leastStep / 2;
			const [from, to] = [step, step.waiter].map(each => this.top(each));
			const [tail, tip] = from > to ? [from, to + TRACKS.height] : [from + TRACKS.height, to];
			const neck = tip + Math.sign(tail - tip) * 1.5 * ARROW.head;

			if (from === to)
				continue;
			// On a busy machine, those from who held the CPU would hide the rest.
			pen.globalAlpha = step.waiter.state === RUNNABLE ? 0.3 : 1;
			pen.fillRect(x - 0.5, Math.min(tail, neck), 1, Math.abs(tail - neck));
			pen.beginPath();
			pen.moveTo(x, tip);
			pen.lineTo(x - ARROW.head, neck);
			pen.lineTo(x + ARROW.head, neck);
			pen.fill();
		}
		pen.globalAlpha = 1;
	}

	draw() {
		const {surface, threads, ages} = this;
		const bottom = Math.min(threads.length, TRACKS.most) * (TRACKS.height + TRACKS.ticks);
		const pen = surface.begin(bottom + TRACKS.bottom);
		const {across} = this;
		const colours = STATES.map(themed);
		const ink = themed("flame-text");

		if (ages[0] < 0) {
			pen.fillStyle = themed("page");
			pen.fillRect(across.pixels[0], 0, across.pixel(Math.min(0, ages[1])) - across.pixels[0],
				bottom);
		}
		drawBottomAxis(pen, across, [bottom, 0], formatTick);
		for (const step of this.steps) {
			if (step.age > ages[1] || step.age + step.length < ages[0])
				continue;

			const [left, right] = this.extent(across, step);
			const y = this.top(step);

			pen.fillStyle = colours[step.state];
			pen.fillRect(left, y, Math.max(1, right - left), TRACKS.height);
			pen.fillStyle = ink;
			if (right - left > 40)
				surface.write(this.caption(step), left + 4, y + 13, right - left - 8);
		}
		pen.fillStyle = themed("muted");
		for (const {age, length, thread} of this.ticks) {
			const y = this.top({thread}) + TRACKS.height + 1;

			if (age >= ages[0] && age <= ages[1])
				pen.fillRect(Math.round(across.pixel(age)), y, 1, length ? 3 : 8);
		}
		threads.slice(0, TRACKS.most).forEach((key, track) => {
			const others = track === TRACKS.most - 1 ? threads.length - track : 1;
			const own = key < 0 ? `${threadName(this.data, -1 - key)}, other work` :
				threadName(this.data, key);

			surface.write(others > 1 ? `${others} more threads` : own, 0,
				track * (TRACKS.height + TRACKS.ticks) + 13, across.pixels[0] - 8);
		});
		this.drawLinks(pen);
		this.mark(this.chosen);
	}
}
