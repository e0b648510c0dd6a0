// The profile panel: its controls, and the flame graph or table that they choose.

import {WALL_TIME, hasTimeClock} from "./data.js";
import {choices, find, onKeys, part} from "./dom.js";
import {Flame} from "./flame.js";
import {counted, formatDuration, formatPercent} from "./format.js";
import {Functions} from "./functions.js";
import {makeDifference, makeProfile} from "./profile.js";
import {Shape} from "./shape.js";
import {swatch} from "./states.js";
import {Tree} from "./tree.js";

const VIEWS = ["Flame graph", "Leaves first", "Functions"];

/**
 * Plain text matches anywhere in a name, since symbols are full of brackets. /text/ is a pattern.
 * @param {Data} data
 * @param {string} query
 * @returns {boolean[] | null} by frame
 */
function matchFrames({frames}, query) {
	const pattern = /^\/(.+)\/$/.exec(query);
	const expression = pattern ? new RegExp(pattern[1]) : new RegExp(literally(query), "i");

	return query ? frames.map(({name}) => expression.test(name)) : null;
}

/** @param {string} text */
function literally(text) {
	return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** @param {import("./selection.js").Selection} selection */
function whyNoProfile({profiled, matching}) {
	if (profiled.length)
		return "The chosen windows hold no sample of this event.";
	return matching.length ?
		"Windows that were abandoned or are still open are profiled only alone." :
		"No kept window matches. Faster windows were counted, not kept.";
}

export class Explorer {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		this.selection = selection;
		this.view = VIEWS[0];
		this.search = find("search", HTMLInputElement);
		this.events = find("event", HTMLSelectElement);
		this.kernel = find("kernel", HTMLInputElement);
		this.unnamed = find("unnamed", HTMLInputElement);
		this.runtime = find("runtime", HTMLInputElement);
		this.compare = find("compare", HTMLInputElement);
		/** @type {boolean[] | null} */
		this.matches = null;
		this.chooseView = choices("views", VIEWS, index => {
			this.view = VIEWS[index];
			this.rebuild();
		});
		this.fillControls();
		this.shape = this.makeShape();
		this.tree = this.makeTree([]);
		this.flame = new Flame(this.tree, () => this.describe());
		this.functions = new Functions(selection.data, name => this.locate(name));
		this.listen();
		selection.follow(() => this.rebuild());
	}

	fillControls() {
		const {data} = this.selection;
		const {events, event, baselines, windows} = data;
		const hasTime = windows.some(kept => kept.scope === "thread" || hasTimeClock(data, kept));

		this.events.append(...events.map(({name}) => new Option(name)));
		this.events.selectedIndex = event === WALL_TIME && !hasTime ? 1 : event + 1;
		this.events.disabled = data.oneEvent;
		part("folding").hidden = !data.frames.some(({kind}) => kind === "runtime");
		part("comparing").hidden = !baselines[0].windows;
	}

	listen() {
		for (const control of [this.kernel, this.unnamed, this.runtime]) {
			control.addEventListener("change", () => {
				this.shape = this.makeShape();
				this.rebuild();
			});
		}
		for (const control of [this.events, this.compare])
			control.addEventListener("change", () => this.rebuild());
		this.search.addEventListener("input", () => this.find());
		part("unzoom").addEventListener("click", () => {
			this.flame.zoom(this.tree.root);
			part("flame").focus({preventScroll: true});
		});
		onKeys(this.search, {Enter: () => this.flame.nextMatch()});
		onKeys(part("flame"), {n: () => this.flame.nextMatch()});
	}

	get event() {
		return this.events.selectedIndex - 1;
	}

	/** @param {Kept[]} windows */
	makeTree(windows) {
		const {data} = this.selection;
		const make = this.compare.checked ? makeDifference : makeProfile;

		return new Tree(data, make(data, windows, this.event), this.shape.traces,
			this.view === "Leaves first");
	}

	makeShape() {
		return new Shape(this.selection.data, {
			withKernel: this.kernel.checked,
			withUnnamed: this.unnamed.checked,
			withRuntime: this.runtime.checked,
		});
	}

	rebuild() {
		this.tree = this.makeTree(this.selection.profiled);
		this.draw();
	}

	find() {
		this.search.setCustomValidity("");
		try {
			this.matches = matchFrames(this.selection.data, this.search.value);
		} catch (error) {
			this.matches = null;
			this.search.setCustomValidity(`${error}`);
		}
		this.draw();
	}

	/** Undoes the search, or else the zoom. Returns whether there was either. */
	stepBack() {
		if (this.search.value) {
			this.search.value = "";
			this.find();
		} else if (this.view !== "Functions" && this.flame.zoomed.depth) {
			this.flame.zoom(this.tree.root);
		} else {
			return false;
		}
		return true;
	}

	/** @param {string} name */
	locate(name) {
		this.search.value = `/^${literally(name)}$/`;
		this.matches = matchFrames(this.selection.data, this.search.value);
		this.chooseView(0);
		part("flame").focus({preventScroll: true});
		this.flame.nextMatch();
	}

	/**
	 * Zooms to a cause's function, under the thread name that has the most of it; or back out.
	 * @param {Cause | null} cause
	 */
	reveal(cause) {
		const probe = this.selection.data.frames.find(({kind}) => kind === "probe");

		this.compare.checked = false;
		this.search.value = probe && cause && cause.reason === "probe" ? probe.name : "";
		this.matches = matchFrames(this.selection.data, this.search.value);
		this.chooseView(0);

		const {tree} = this;
		const frames = cause && !this.search.value ? cause.frames : [];
		const [call] = tree.children(tree.root)
			.map(thread => tree.descend(thread, this.shape.apply([-1, ...frames]).slice(1)))
			.sort((a, b) => b.depth - a.depth || b.total - a.total);

		this.flame.zoom(frames.length && call || tree.root);
	}

	draw() {
		const isTable = this.view === "Functions";

		part("flame").hidden = isTable;
		part("functions").hidden = !isTable;
		if (isTable)
			this.functions.show(this.tree, this.matches);
		else
			this.flame.show(this.tree, this.matches);
		this.describe();
	}

	describe() {
		const {tree, matches} = this;
		const {format, samples, isDifference} = tree.profile;
		const shown = this.view === "Functions" ? tree.root : this.flame.zoomed;
		const matched = matches && tree.matched(shown, matches);
		const whole = `${format(tree.root.total)}${isDifference ? " a window" : ""}`;

		part("unzoom").hidden = !shown.depth;
		part("matched").textContent = matched === null ? this.search.validationMessage :
			`${formatPercent(matched, shown.total)} matches, ${format(matched)}`;
		if (!tree.root.total) {
			part("total").textContent = whyNoProfile(this.selection);
		} else if (shown.depth) {
			part("total").textContent = `${tree.name(shown)}: ${format(shown.total)}, ` +
				`${formatPercent(shown.total, tree.root.total)} of ${whole}`;
		} else {
			part("total").textContent = `${whole}, ${counted(samples, "sample")}`;
		}
		part("key").replaceChildren(...isDifference ? this.differenceKey() : []);
	}

	differenceKey() {
		const {baselines, captures} = this.selection.data;
		const {windows, meanDuration} = baselines[this.event + 1];
		const after = captures.reduce((most, capture) => Math.max(most, capture.after), 0);

		return [
			swatch("novel", "never seen in typical windows"),
			swatch("excess", "more than typical"),
			swatch("shared", "typical"),
			`${counted(windows, "typical window")}, mean ${formatDuration(meanDuration)}` +
				(after ? `; compared from the age of ${formatDuration(after)}` : ""),
		];
	}
}
