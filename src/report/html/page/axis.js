// Scales from values to pixels, and their ticks.

import {themed} from "./canvas.js";
import {clamp} from "./format.js";

export class Axis {
	/**
	 * @param {"linear" | "log"} kind
	 * @param {Span} values
	 * @param {Span} pixels
	 */
	constructor(kind, values, pixels) {
		this.isLog = kind === "log";
		this.values = values;
		this.pixels = pixels;
		this.low = this.warp(values[0]);
		this.slope = (pixels[1] - pixels[0]) / (this.warp(values[1]) - this.low || 1);
	}

	/** @param {number} value */
	warp(value) {
		return this.isLog ? Math.log(Math.max(value, this.values[0])) : value;
	}

	/** @param {number} value */
	pixel(value) {
		return this.pixels[0] + (this.warp(value) - this.low) * this.slope;
	}

	/** @param {number} pixel */
	value(pixel) {
		const warped = this.low + (pixel - this.pixels[0]) / this.slope;

		return clamp(this.isLog ? Math.exp(warped) : warped, ...this.values);
	}

	/**
	 * Round values, at least so many pixels apart.
	 * @param {number} spacing
	 */
	ticks(spacing) {
		const [low, high] = this.values;
		const slope = Math.abs(this.slope);
		const ticks = [];

		if (!slope)
			return [];
		if (this.isLog && high > 4 * low) {
			const steps = slope * Math.LN2 >= spacing ? [1, 2, 5] : [1];
			const stride = 10 ** Math.ceil(spacing / (slope * Math.LN10));

			for (let power = 1; power <= high; power *= stride)
				ticks.push(...steps.map(step => step * power));
			return ticks.filter(tick => tick >= low && tick <= high);
		}

		const least = Math.max(1, spacing / slope * (this.isLog ? high : 1));
		const power = 10 ** Math.floor(Math.log10(least));
		const step = power * ([1, 2, 5].find(each => each * power >= least) || 10);
		const first = Math.ceil(low / step);

		return Array.from({length: Math.floor(high / step) - first + 1},
			(_, index) => (first + index) * step);
	}
}

/**
 * Draws an axis under a plot, with a rule up to the top at each tick.
 * @param {CanvasRenderingContext2D} pen
 * @param {Axis} axis
 * @param {Span} height the bottom and top of the plot
 * @param {(value: number) => string} format
 */
export function drawBottomAxis(pen, axis, [bottom, top], format) {
	pen.textAlign = "center";
	for (const tick of axis.ticks(64)) {
		const x = Math.round(axis.pixel(tick));
		const half = pen.measureText(format(tick)).width / 2;

		pen.fillStyle = themed("grid");
		pen.fillRect(x, top, 1, bottom - top + 3);
		pen.fillStyle = themed("muted");
		pen.fillText(format(tick), clamp(x, half, axis.pixels[1] - half + 8), bottom + 12);
	}
	pen.textAlign = "left";
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Axis} axis
 * @param {Span} width the left and right of the plot
 * @param {(value: number) => string} format
 */
export function drawLeftAxis(pen, axis, [left, right], format) {
	pen.textAlign = "right";
	for (const tick of axis.ticks(18)) {
		const y = Math.round(axis.pixel(tick));

		pen.fillStyle = themed("grid");
		pen.fillRect(left, y, right - left, 1);
		pen.fillStyle = themed("muted");
		pen.fillText(format(tick), left - 6, y, left - 6);
	}
	pen.textAlign = "left";
}
