// Draws a window's steps against its age, with a track for each thread. A drag zooms in.

import {Axis, drawBottomAxis} from "./axis.js";
import {Surface, themed} from "./canvas.js";
import {RUNNING, STATES, threadName} from "./data.js";
import {hideTooltip, onKeys, part, showTooltip} from "./dom.js";
import {clamp, formatTick} from "./format.js";

/** @typedef {import("./steps.js").Step} Step */

const TRACKS = {height: 26, ticks: 7, bottom: 22, names: 150, most: 12, closest: 1000};

export class Tracks {
	/**
	 * @param {Data} data
	 * @param {(step: Step) => string[]} describe what happened, and where
	 * @param {(step: Step) => void} choose
	 */
	constructor(data, describe, choose) {
		this.data = data;
		this.describe = describe;
		this.duration = 1;
		/** @type {Span} */
		this.ages = [0, 1];
		/** @type {Step[]} */
		this.steps = [];
		/** @type {import("./steps.js").Tick[]} */
		this.ticks = [];
		/** @type {number[]} the busiest first; those past the last track share it */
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
		part("whole").addEventListener("click", () => this.zoom(0, this.duration));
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
	 */
	show(kept, steps, ticks) {
		const busy = new Map([[kept.thread, Infinity]]);

		for (const {thread, length} of steps)
			busy.set(thread, (busy.get(thread) || 0) + length);
		this.threads = [...busy].sort((a, b) => b[1] - a[1]).map(([thread]) => thread);
		this.trackOf = new Map(this.threads
			.map((thread, track) => [thread, Math.min(track, TRACKS.most - 1)]));
		this.duration = Math.max(1, kept.duration);
		this.steps = steps;
		this.ticks = ticks;
		this.zoom(0, this.duration);
	}

	/**
	 * @param {number} from
	 * @param {number} length
	 */
	zoom(from, length) {
		const shown = Math.min(this.duration, Math.max(TRACKS.closest, length));
		const low = clamp(from, 0, this.duration - shown);

		this.ages = [low, low + shown];
		part("whole").hidden = shown === this.duration;
		this.draw();
	}

	get across() {
		return new Axis("linear", this.ages,
			[this.threads.length > 1 ? TRACKS.names : 0, this.surface.width - 8]);
	}

	/** @param {number} thread */
	top(thread) {
		return (this.trackOf.get(thread) || 0) * (TRACKS.height + TRACKS.ticks);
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
		const inTrack = this.steps.filter(({thread}) =>
			y >= this.top(thread) && y < this.top(thread) + TRACKS.height + TRACKS.ticks);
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
			const y = this.top(step.thread);

			this.surface.cover(this.outline, {x: left, y}, {x: right, y: y + TRACKS.height});
		}
	}

	/** @param {Step} step */
	caption(step) {
		const [what, where] = this.describe(step);

		return (step.state === RUNNING && where) || what;
	}

	draw() {
		const {surface, threads, ages} = this;
		const bottom = Math.min(threads.length, TRACKS.most) * (TRACKS.height + TRACKS.ticks);
		const pen = surface.begin(bottom + TRACKS.bottom);
		const {across} = this;
		const colours = STATES.map(themed);
		const ink = themed("flame-text");

		drawBottomAxis(pen, across, [bottom, 0], formatTick);
		for (const step of this.steps) {
			if (step.age > ages[1] || step.age + step.length < ages[0])
				continue;

			const [left, right] = this.extent(across, step);
			const y = this.top(step.thread);

			pen.fillStyle = colours[step.state];
			pen.fillRect(left, y, Math.max(1, right - left), TRACKS.height);
			pen.fillStyle = ink;
			if (right - left > 40)
				surface.write(this.caption(step), left + 4, y + 13, right - left - 8);
		}
		pen.fillStyle = themed("muted");
		for (const {age, thread} of this.ticks) {
			const y = this.top(thread) + TRACKS.height + 1;

			if (age >= ages[0] && age <= ages[1])
				pen.fillRect(Math.round(across.pixel(age)), y, 1, 3);
		}
		threads.slice(0, TRACKS.most).forEach((thread, track) => {
			const others = track === TRACKS.most - 1 ? threads.length - track : 1;
			const name = others > 1 ? `${others} more threads` : threadName(this.data, thread);

			surface.write(name, 0, this.top(thread) + 13, across.pixels[0] - 8);
		});
		this.mark(this.chosen);
	}
}
