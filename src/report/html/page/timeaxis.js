// An axis of the time of day. A long gap between captures is cut short, and every gap is shaded.

import {themed} from "./canvas.js";
import {DAY, MILLISECOND, MINUTE, SECOND} from "./clock.js";
import {clamp} from "./format.js";

// As parts of the recorded time.
const GAPS = {longest: 0.5, allWhenCut: 0.1};
const TIME_STEPS = [
	...[1, 2, 5, 10, 20, 50, 100, 200, 500].map(count => count * MILLISECOND),
	...[1, 2, 5, 10, 15, 30].map(count => count * SECOND),
	...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map(count => count * MINUTE),
	DAY,
];

/**
 * The spans in order, with those that overlap made one.
 * @param {Span[]} spans
 */
export function unite(spans) {
	/** @type {Span[]} */
	const united = [];

	for (const [from, to] of spans.slice().sort((a, b) => a[0] - b[0])) {
		const last = united[united.length - 1];

		if (last && from <= last[1])
			last[1] = Math.max(last[1], to);
		else
			united.push([from, to]);
	}
	return united;
}

export class TimeAxis {
	/**
	 * @param {Span} values
	 * @param {Span[]} recorded united
	 * @param {Span} pixels
	 */
	constructor(values, recorded, pixels) {
		const spans = recorded.filter(([from, to]) => to >= values[0] && from <= values[1])
			.map(span => span.map(end => clamp(end, ...values)));
		const length = spans.reduce((sum, [from, to]) => sum + to - from, 0);

		this.values = values;
		this.pixels = pixels;
		/** @type {Span[]} */
		this.gaps = spans.slice(1).map(([from], at) => [spans[at][1], from]);
		this.cuts = this.gaps.filter(([from, to]) => length && to - from > GAPS.longest * length);
		this.cutLength = GAPS.allWhenCut * length / (this.cuts.length || 1);
		this.slope = (pixels[1] - pixels[0]) / (this.warp(values[1]) || 1);
	}

	/** @param {number} value */
	warp(value) {
		let warped = value - this.values[0];

		for (const [from, to] of this.cuts)
			warped -= (clamp(value, from, to) - from) * (1 - this.cutLength / (to - from));
		return warped;
	}

	/** @param {number} value */
	pixel(value) {
		return this.pixels[0] + this.warp(value) * this.slope;
	}

	/** @param {number} pixel */
	value(pixel) {
		let value = this.values[0] + (pixel - this.pixels[0]) / this.slope;

		for (const [from, to] of this.cuts)
			value += clamp(value - from, 0, this.cutLength) * ((to - from) / this.cutLength - 1);
		return clamp(Math.round(value), ...this.values);
	}

	/**
	 * Round times with their names. The first after a cut has its date, if there are several.
	 * @param {import("./clock.js").Clock} clock
	 */
	ticks(clock) {
		const step = TIME_STEPS.find(each =>
			each * this.slope >= (each < SECOND ? 100 : each < MINUTE ? 74 : 56)) ||
			DAY * Math.ceil(56 / (DAY * this.slope));
		const digits = step < SECOND ? 23 : step < MINUTE ? 19 : 16;
		const ends = [this.values[0], ...this.cuts.flat(), this.values[1]];
		const ticks = [];

		for (let at = 0; at < ends.length; at += 2) {
			const start = Math.ceil(ends[at]);
			const first = start + (step - clock.sinceMidnight(start) % step) % step;

			for (let value = first; value <= ends[at + 1]; value += step) {
				const text = clock.full(value);
				const isDated = clock.spansDays && value === first && this.cuts.length > 0;
				const isDay = step >= MINUTE && text.slice(11, 16) === "00:00";
				const name = isDay ? text.slice(5, 10) : text.slice(isDated ? 5 : 11, digits);

				ticks.push({value, name});
			}
		}
		return ticks;
	}

	/**
	 * @param {CanvasRenderingContext2D} pen
	 * @param {import("./clock.js").Clock} clock
	 * @param {Span} height the bottom and top of the plot
	 */
	draw(pen, clock, [bottom, top]) {
		let free = 0;

		pen.fillStyle = themed("page");
		for (const [from, to] of this.gaps)
			pen.fillRect(this.pixel(from), top, this.pixel(to) - this.pixel(from), bottom - top);
		for (const {value, name} of this.ticks(clock)) {
			const x = Math.round(this.pixel(value));
			const {width} = pen.measureText(name);
			const left = Math.min(x - width / 2, this.pixels[1] - width + 8);

			if (left < free)
				continue;
			pen.fillStyle = themed("grid");
			pen.fillRect(x, top, 1, bottom - top + 3);
			pen.fillStyle = themed("muted");
			pen.fillText(name, left, bottom + 12);
			free = left + width + 8;
		}
	}
}
