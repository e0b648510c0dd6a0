// A profile as a tree of calls. A node finds its children only when they are first drawn.

import {BLOCKED, RUNNABLE, STATES, UNSAMPLED} from "./data.js";
import {CHANNELS} from "./profile.js";

/** Traces and weights, summed. */
export class Tally {
	/** @param {number} frame */
	constructor(frame) {
		this.frame = frame;
		this.weights = [0, 0, 0, 0, 0, 0];
	}

	/**
	 * @param {Float64Array} weights
	 * @param {number} trace
	 */
	add(weights, trace) {
		for (let channel = 0; channel < CHANNELS; channel++)
			this.weights[channel] += weights[trace * CHANNELS + channel];
	}

	get times() {
		return this.weights.slice(0, STATES.length);
	}

	get total() {
		return this.weights[0] + this.weights[1] + this.weights[2] + this.weights[3];
	}
}

export class Call extends Tally {
	/**
	 * @param {number} frame
	 * @param {Call | null} parent
	 */
	constructor(frame, parent) {
		super(frame);
		this.parent = parent;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		/** @type {number[]} */
		this.traces = [];
		/** @type {Call[] | null} */
		this.children = null;
	}

	/** From the root down to this call. */
	get ancestry() {
		/** @type {Call[]} */
		const calls = [this];

		for (let call = this.parent; call; call = call.parent)
			calls.push(call);
		return calls.reverse();
	}

	/** Orders siblings so that each state lies under the same colour in their parent. */
	get lateness() {
		const {weights} = this;

		return (weights[RUNNABLE] + 2 * weights[BLOCKED] + 3 * weights[UNSAMPLED]) / this.total;
	}
}

export class Tree {
	/**
	 * @param {Data} data
	 * @param {import("./profile.js").Profile} profile
	 * @param {number[][]} traces as they are to be shown
	 * @param {boolean} leavesFirst
	 */
	constructor(data, profile, traces, leavesFirst) {
		this.data = data;
		this.profile = profile;
		this.traces = traces;
		this.leavesFirst = leavesFirst;
		this.first = profile.isDifference ? 1 : 0;
		this.root = new Call(-1, null);
		for (let trace = 0; trace < traces.length; trace++) {
			let weight = 0;

			for (let channel = 0; channel < CHANNELS; channel++)
				weight += profile.weights[trace * CHANNELS + channel];
			if (weight) {
				this.root.traces.push(trace);
				this.root.add(profile.weights, trace);
			}
		}
	}

	/** @param {Tally} call */
	name({frame}) {
		return frame < 0 ? "all" : this.data.frames[frame].name;
	}

	/** @param {Call} call */
	children(call) {
		if (call.children)
			return call.children;

		/** @type {Map<number, Call>} */
		const found = new Map();
		/** @type {Call | undefined} */
		let child;

		for (const trace of call.traces) {
			const end = this.traces[trace].length;
			const at = this.leavesFirst ? end - 1 - call.depth : this.first + call.depth;

			if (at < this.first || at >= end)
				continue;

			const frame = this.traces[trace][at];

			if (!child || child.frame !== frame)
				child = found.get(frame);
			if (!child)
				found.set(frame, child = new Call(frame, call));
			child.traces.push(trace);
			child.add(this.profile.weights, trace);
		}
		call.children = [...found.values()].filter(each => each.total > 0).sort((a, b) =>
			Math.round(4 * a.lateness) - Math.round(4 * b.lateness) || b.total - a.total);
		return call.children;
	}

	/**
	 * Follows names down from a call, as far as they go.
	 * @param {Call} from
	 * @param {string[]} names
	 */
	descend(from, names) {
		let call = from;

		for (const name of names) {
			const child = this.children(call).find(each => this.name(each) === name);

			if (!child)
				break;
			call = child;
		}
		return call;
	}

	/**
	 * The part of a call whose traces hold a matching frame, each counted once.
	 * @param {Call} call
	 * @param {boolean[]} matches by frame
	 */
	matched(call, matches) {
		const tally = new Tally(-1);

		for (const trace of call.traces) {
			if (this.traces[trace].some((frame, at) => at >= this.first && matches[frame]))
				tally.add(this.profile.weights, trace);
		}
		return tally.total;
	}

	/**
	 * Each function's weight within a call, with its callees, counting recursion once, and without
	 * them. Those that lead down to the call would all have the whole of it, and are left out.
	 * @param {Call} call
	 */
	functions(call) {
		const first = this.leavesFirst ? 1 : Math.max(1, this.first + call.depth - 1);
		const {data: {frames}, traces, profile: {weights}} = this;
		const rows = frames.map((_, frame) =>
			({all: new Tally(frame), own: new Tally(frame), last: -1}));

		for (const trace of call.traces) {
			for (let at = first; at < traces[trace].length; at++) {
				const row = rows[traces[trace][at]];

				if (row.last !== trace)
					row.all.add(weights, trace);
				if (at === traces[trace].length - 1)
					row.own.add(weights, trace);
				row.last = trace;
			}
		}
		return rows.filter(row => row.last >= 0);
	}
}
