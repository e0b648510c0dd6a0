// A canvas that follows its box, the screen's density and the theme, and reports gestures.

import {hideTooltip} from "./dom.js";
import {clamp} from "./format.js";

/** @typedef {{x: number, y: number}} Point */

const MAX_CANVAS_PIXELS = 32000; // a side; browsers refuse much more
const DRAG_PIXELS = 4;

/**
 * A colour or font of the current theme.
 * @param {string} name
 */
export function themed(name) {
	return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

export class Surface {
	/**
	 * @param {HTMLElement} box holds the canvas, and takes the focus
	 * @param {() => void} draw
	 */
	constructor(box, draw) {
		this.box = box;
		this.canvas = box.appendChild(document.createElement("canvas"));
		this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
		this.width = 0;
		this.height = 0;
		this.letterWidth = 1;
		// Drawing may resize the box, which an observer must leave to the next frame.
		new ResizeObserver(() => {
			if (box.clientWidth && box.clientWidth !== this.width)
				requestAnimationFrame(draw);
		}).observe(box);
		document.addEventListener("themechange", draw);
		box.addEventListener("pointerleave", hideTooltip);
		box.addEventListener("blur", hideTooltip);
	}

	/**
	 * Clears the canvas and returns its pen, which counts in CSS pixels.
	 * @param {number} height
	 */
	begin(height) {
		const scale = Math.min(devicePixelRatio, MAX_CANVAS_PIXELS / height);

		// In this order: a new height may move a scroll bar, which must count as a resize.
		this.width = this.box.clientWidth;
		this.height = height;
		this.canvas.style.height = `${height}px`;
		this.canvas.width = Math.round(this.width * scale);
		this.canvas.height = Math.round(height * scale);
		this.pen.scale(scale, scale);
		this.pen.font = `11px ${themed("mono")}`;
		this.pen.textBaseline = "middle";
		this.letterWidth = this.pen.measureText("m").width;
		return this.pen;
	}

	/**
	 * Writes as much of a text as fits.
	 * @param {string} text
	 * @param {number} x
	 * @param {number} y
	 * @param {number} width
	 */
	write(text, x, y, width) {
		const room = Math.floor(width / this.letterWidth);
		const shown = text.length > room ? `${text.slice(0, room - 1)}…` : text;

		if (room >= 3)
			this.pen.fillText(shown, x, y, width);
	}

	/**
	 * @param {MouseEvent} event
	 * @returns {Point}
	 */
	locate(event) {
		const {left, top} = this.canvas.getBoundingClientRect();

		return {
			x: clamp(event.clientX - left, 0, this.width),
			y: clamp(event.clientY - top, 0, this.height),
		};
	}

	/**
	 * Where a point of the canvas is in the viewport.
	 * @param {Point} point
	 */
	onScreen(point) {
		const {left, top} = this.canvas.getBoundingClientRect();

		return {clientX: left + point.x, clientY: top + point.y};
	}

	/**
	 * Puts an element of the box over a rectangle of the canvas.
	 * @param {HTMLElement} overlay
	 * @param {Point} from
	 * @param {Point} to
	 */
	cover(overlay, from, to) {
		overlay.hidden = false;
		overlay.style.left = `${Math.min(from.x, to.x)}px`;
		overlay.style.top = `${Math.min(from.y, to.y)}px`;
		overlay.style.width = `${Math.abs(to.x - from.x)}px`;
		overlay.style.height = `${Math.abs(to.y - from.y)}px`;
	}

	/** @param {string} className */
	addOverlay(className) {
		const overlay = this.box.appendChild(document.createElement("div"));

		overlay.className = className;
		overlay.hidden = true;
		return overlay;
	}

	/**
	 * A drag's corners come ordered, and span the full height unless it is a box.
	 * @param {object} on
	 * @param {(point: Point) => void} on.hover
	 * @param {(point: Point) => void} on.click
	 * @param {(from: Point, to: Point) => void} on.drag
	 * @param {() => boolean} [on.isBox]
	 */
	listen({hover, click, drag, isBox = () => false}) {
		const brush = this.addOverlay("brush");
		/** @type {Point | null} */
		let start = null;
		/** @type {(a: Point, b: Point) => [Point, Point]} */
		const corners = (a, b) => [
			{x: Math.min(a.x, b.x), y: isBox() ? Math.min(a.y, b.y) : 0},
			{x: Math.max(a.x, b.x), y: isBox() ? Math.max(a.y, b.y) : this.height},
		];
		const finish = () => {
			start = null;
			brush.hidden = true;
		};

		this.box.addEventListener("pointerdown", event => {
			if (event.button)
				return;
			start = this.locate(event);
			this.box.setPointerCapture(event.pointerId);
		});
		this.box.addEventListener("pointermove", event => {
			const point = this.locate(event);

			if (!start) {
				hover(point);
			} else if (Math.abs(point.x - start.x) >= DRAG_PIXELS) {
				hideTooltip();
				this.cover(brush, ...corners(start, point));
			}
		});
		this.box.addEventListener("pointerup", event => {
			if (start && brush.hidden)
				click(start);
			else if (start)
				drag(...corners(start, this.locate(event)));
			finish();
		});
		this.box.addEventListener("pointercancel", finish);
	}
}
