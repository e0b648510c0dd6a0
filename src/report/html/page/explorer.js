// The profile panel: its controls, and the flame graph or table that they choose.

import {OPENED, remember} from "./address.js";
import {BEFORE, WALL_TIME, countOf, eventChoices, groupName, labelGroup} from "./data.js";
import {choices, find, onKeys, part} from "./dom.js";
import {Flame} from "./flame.js";
import {counted, formatDuration, formatPercent} from "./format.js";
import {Functions} from "./functions.js";
import {makeDifference, makeProfile} from "./profile.js";
import {Shape} from "./shape.js";
import {swatch} from "./states.js";
import {Tree} from "./tree.js";

const VIEWS = ["Flame graph", "Leaves first", "Functions"];
const VIEW = {flame: 0, leaves: 1, functions: 2};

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
function whyNoProfile({profiled, matching, event, data}) {
	if (profiled.windows.length) {
		return event === BEFORE ? "No sample was taken before the chosen windows." :
			"The chosen windows hold no sample of this event.";
	}
	if (matching.length)
		return "Windows that were abandoned or are still open are profiled only alone.";
	return data.whole ? "None of the windows that this page lists matches." :
		"No kept window matches. Faster windows were counted, not kept.";
}

/**
 * What a profile's total is of, where its unit does not say.
 * @param {import("./selection.js").Selection} selection
 */
function nameMeasure(selection) {
	const {data, event, profiled: {windows}, picked} = selection;

	if (event === BEFORE) {
		const which = picked ? "the window" :
			selection.isEstimate() ? "the listed windows" : "the windows";

		return ` of CPU time before ${which}`;
	}
	if (event === WALL_TIME)
		return ` of ${eventChoices({...data, windows}).get(WALL_TIME)}`;
	return data.events[event].isTime ? ` of ${data.events[event].name}` : "";
}

/** @param {import("./selection.js").Selection} selection */
function differenceKey({data, typical: {windows}, filter: {label}}) {
	if (!windows.length)
		return ["No typical window was sampled in the chosen capture and time."];

	const count = countOf(windows);
	const mean = windows.reduce((sum, kept) => sum + kept.weight * kept.duration, 0) / count;
	const after = windows.reduce((most, kept) =>
		Math.max(most, data.captures[kept.capture].after), 0);
	const kind = label === labelGroup(data, windows[0]) ? ` of ${groupName(data, label)}` : "";

	return [
		swatch("novel", "never seen in typical windows"),
		swatch("excess", "more than typical"),
		swatch("shared", "typical"),
		`${counted(count, "typical window")}${kind}, mean ${formatDuration(mean)}` +
			(after ? `; compared from the age of ${formatDuration(after)}` : ""),
	];
}

export class Explorer {
	/** @param {import("./selection.js").Selection} selection */
	constructor(selection) {
		this.selection = selection;
		this.isTable = OPENED.has("functions");
		/** The table keeps this from the graph, since the zoom depends on it. */
		this.leavesFirst = OPENED.has("leaves");
		this.search = find("search", HTMLInputElement);
		this.events = find("event", HTMLSelectElement);
		this.kernel = find("kernel", HTMLInputElement);
		this.unnamed = find("unnamed", HTMLInputElement);
		this.runtime = find("runtime", HTMLInputElement);
		this.compare = find("compare", HTMLInputElement);
		this.chooseView = choices("views", VIEWS,
			this.isTable ? VIEW.functions : this.leavesFirst ? VIEW.leaves : VIEW.flame,
			view => this.setView(view));
		this.fillControls();
		this.shape = this.makeShape();
		this.flame = new Flame(this.makeTree(), () => this.draw());
		this.flame.wanted = OPENED.getAll("zoom");
		this.flame.setTree(this.flame.tree);
		this.functions = new Functions(selection.data, name => this.locate(name));
		this.listen();
		this.find();
		selection.listeners.push(() => this.rebuild());
	}

	get switches() {
		return [this.kernel, this.unnamed, this.runtime, this.compare];
	}

	fillControls() {
		const {data, event} = this.selection;
		const events = eventChoices(data);

		this.events.replaceChildren(...[...events].map(([each, name]) =>
			new Option(name, `${each}`, false, each === event)));
		this.events.disabled = events.size < 2;
		this.search.value = OPENED.get("search") || "";
		for (const control of this.switches)
			control.checked = control.defaultChecked !== OPENED.has(control.id);
		part("folding").hidden = !data.frames.some(({kind}) => kind === "runtime");
		part("comparing").hidden = !data.baselines.length;
	}

	listen() {
		for (const control of this.switches) {
			control.addEventListener("change", () => {
				this.shape = this.makeShape();
				this.rebuild();
			});
		}
		this.events.addEventListener("change", () =>
			this.selection.measure(Number(this.events.value)));
		this.search.addEventListener("input", () => this.find());
		part("unzoom").addEventListener("click", () => {
			this.flame.zoom(this.flame.tree.root);
			part(this.isTable ? "functions" : "flame").focus({preventScroll: true});
		});
		onKeys(this.search, {Enter: () => this.flame.nextMatch()});
		onKeys(part("flame"), {n: () => this.flame.nextMatch()});
	}

	makeTree() {
		const {selection} = this;
		const canCompare = selection.typical.windows.length && selection.event !== BEFORE;
		const make = this.compare.checked && canCompare ? makeDifference : makeProfile;

		return new Tree(selection.data, make(selection), this.shape.traces, this.leavesFirst);
	}

	makeShape() {
		return new Shape(this.selection.data, {
			withKernel: this.kernel.checked,
			withUnnamed: this.unnamed.checked,
			withRuntime: this.runtime.checked,
		});
	}

	/** @param {number} view */
	setView(view) {
		this.isTable = view === VIEW.functions;
		if (!this.isTable && this.leavesFirst !== (view === VIEW.leaves)) {
			this.leavesFirst = view === VIEW.leaves;
			this.flame.wanted = [];
		}
		this.rebuild();
	}

	rebuild() {
		this.flame.setTree(this.makeTree());
		this.draw();
	}

	find() {
		this.search.setCustomValidity("");
		try {
			this.flame.matches = matchFrames(this.selection.data, this.search.value);
		} catch (error) {
			this.flame.matches = null;
			this.search.setCustomValidity("Invalid regular expression");
		}
		this.draw();
	}

	/** Undoes the search, or else the zoom. Returns whether there was either. */
	stepBack() {
		if (this.search.value) {
			this.search.value = "";
			this.find();
		} else if (this.flame.zoomed.depth) {
			this.flame.zoom(this.flame.tree.root);
		} else {
			return false;
		}
		return true;
	}

	/** @param {string} name */
	locate(name) {
		this.search.value = `/^${literally(name)}$/`;
		this.chooseView(this.leavesFirst ? VIEW.leaves : VIEW.flame);
		this.find();
		part("flame").focus({preventScroll: true});
		this.flame.nextMatch();
	}

	/**
	 * Zooms to a cause's function, under the thread name that has the most of it; or back out.
	 * The probes are in many places, so they are searched for, if the reader has no search.
	 * @param {Cause | null} cause
	 */
	reveal(cause) {
		const {frames} = this.selection.data;
		const {tree} = this.flame;
		const probe = frames.filter(({kind}) => kind === "probe")[0].name;
		const isProbe = !!cause && cause.reason === "probe";
		const path = cause && !isProbe && !tree.leavesFirst ? cause.frames : [];
		const names = this.shape.apply([-1, ...path]).slice(1).map(frame => frames[frame].name);
		const [call] = (tree.first ? [tree.root] : tree.children(tree.root))
			.map(thread => tree.descend(thread, names))
			.sort((a, b) => b.depth - a.depth || b.total - a.total);

		if (["", probe].includes(this.search.value)) {
			this.search.value = isProbe ? probe : "";
			this.find();
		}
		this.flame.zoom(call && call.depth > 1 - tree.first ? call : tree.root);
	}

	draw() {
		const {isTable, flame} = this;

		part("flame").hidden = isTable;
		part("functions").hidden = !isTable;
		if (isTable)
			this.functions.show(flame.tree, flame.zoomed, flame.matches);
		else
			flame.draw();
		this.describe();
		remember({
			functions: isTable ? "on" : null,
			leaves: this.leavesFirst ? "on" : null,
			search: this.search.value || null,
			zoom: flame.wanted,
			...Object.fromEntries(this.switches.map(({id, checked, defaultChecked}) =>
				[id, checked === defaultChecked ? null : checked ? "on" : "off"])),
		});
	}

	describe() {
		const {selection, flame: {tree, matches, zoomed}} = this;
		const {amount, samples, isDifference} = tree.profile;
		const matched = matches && tree.matched(zoomed, matches);
		const each = isDifference ? " a window" : "";
		const all = amount(tree.root.total);
		const about = all.startsWith("≈") ? "≈" : "";

		part("unzoom").hidden = !zoomed.depth;
		part("matched").textContent = matched === null ? this.search.validationMessage :
			`${formatPercent(matched, zoomed.total)} matches, ${amount(matched)}`;
		if (!tree.root.total) {
			part("total").textContent = whyNoProfile(selection);
		} else if (zoomed.depth) {
			part("total").textContent = `${tree.name(zoomed)}: ${amount(zoomed.total)}, ` +
				`${formatPercent(zoomed.total, tree.root.total)} of ${all}${each}`;
		} else {
			part("total").textContent = `${all}${nameMeasure(selection)}` +
				`${each}, ${about}${counted(samples, "sample")}`;
		}
		this.compare.disabled = selection.event === BEFORE;
		part("key").replaceChildren(
			...this.compare.checked && !this.compare.disabled ? differenceKey(selection) : []);
	}
}
