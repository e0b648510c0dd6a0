// Which frames of each trace the profile shows. A hidden frame's weight goes to its caller.

import {withoutRuntime} from "./data.js";

const STARTUP_FRAMES = 4; // the most that a C library puts before main
const UNNAMED = /\+0x[0-9a-f]+$/;

export class Shape {
	/**
	 * @param {Data} data
	 * @param {{withKernel: boolean, withUnnamed: boolean, withRuntime: boolean}} options
	 */
	constructor(data, {withKernel, withUnnamed, withRuntime}) {
		this.data = data;
		this.withRuntime = withRuntime;
		this.main = data.frames.findIndex(({name, kind}) => name === "main" && kind === "user");
		this.before = data.frames.findIndex(({kind}) => kind === "before");
		this.isShown = data.frames.map(({name, kind}) => kind === "thread" ||
			((withKernel || kind !== "kernel") && (withUnnamed || !UNNAMED.test(name))));
		this.traces = data.traces.map(trace => this.apply(trace));
	}

	/**
	 * Stacks start at main, so that those cut just short of the library's start-up join the rest.
	 * @param {number[]} trace
	 */
	apply(trace) {
		const unfolded = this.withRuntime ? trace : withoutRuntime(this.data, trace);
		const first = trace[1] === this.before ? 2 : 1;
		const main = unfolded.slice(0, first + STARTUP_FRAMES + 1).indexOf(this.main);
		const shown = unfolded.filter((frame, at) =>
			at < first || (at >= main && this.isShown[frame]));

		return shown.length > first ? shown : trace.slice(0, first + 1);
	}
}
