// Starts the page: the theme, the views, and the keys that work everywhere.

import {OPENED, remember} from "./address.js";
import {bookmark} from "./bookmark.js";
import {showCaptures} from "./captures.js";
import {showCauses} from "./causes.js";
import {showChanges} from "./changes.js";
import {hasDuration, loadData} from "./data.js";
import {hideTooltip, part} from "./dom.js";
import {Explorer} from "./explorer.js";
import {showFilters} from "./filters.js";
import {Histogram} from "./histogram.js";
import {bindRanges} from "./ranges.js";
import {chooseRule} from "./rules.js";
import {Scatter} from "./scatter.js";
import {NO_FILTER, Selection} from "./selection.js";
import {showSummary} from "./summary.js";
import {Timeline} from "./timeline.js";
import {showWindows} from "./windows.js";

function followTheme() {
	const system = matchMedia("(prefers-color-scheme: dark)");
	const {dataset} = document.documentElement;
	/** @type {(isDark: boolean) => void} */
	const apply = isDark => {
		dataset.theme = isDark ? "dark" : "light";
		part("theme").textContent = isDark ? "Light" : "Dark";
		document.dispatchEvent(new Event("themechange"));
	};

	apply(OPENED.has("theme") ? OPENED.get("theme") === "dark" : system.matches);
	system.addEventListener("change", () => apply(system.matches));
	part("theme").addEventListener("click", () => {
		const isDark = dataset.theme !== "dark";

		apply(isDark);
		remember({theme: isDark === system.matches ? null : isDark ? "dark" : "light"});
	});
}

/**
 * @param {Selection} selection
 * @param {Explorer} explorer
 */
function bindKeys(selection, explorer) {
	document.addEventListener("keydown", event => {
		const {target} = event;
		const isTyping = target instanceof HTMLInputElement && target.type !== "checkbox";

		if (event.key === "/" && !isTyping) {
			event.preventDefault();
			explorer.search.focus();
			explorer.search.select();
		} else if (event.key === "Escape" && (!isTyping || target === explorer.search)) {
			event.preventDefault();
			hideTooltip();
			if (explorer.stepBack())
				return;
			if (selection.picked)
				selection.pick(null);
			else
				selection.narrow(NO_FILTER);
		}
	});
}

/** @param {Selection} selection */
function showKeptWindows(selection) {
	if (selection.data.windows.some(hasDuration))
		new Scatter(selection);
	showWindows(selection);
	bindRanges(selection);
	showFilters(selection);
	new Timeline(selection);

	const explorer = new Explorer(selection);
	/** @type {(cause: number) => void} */
	const toggleCause = cause => {
		const wasChosen = selection.filter.cause === cause;

		selection.narrow({cause: wasChosen ? null : cause});
		explorer.reveal(wasChosen ? null : selection.data.causes[cause]);
	};

	showCauses(selection, toggleCause);
	bindKeys(selection, explorer);
	return toggleCause;
}

/** @param {Data} data */
function showReport(data) {
	const selection = new Selection(data);

	document.body.classList.toggle("none-seen", !data.histogram.length && !data.windows.length);
	document.body.classList.toggle("none-ended", !data.histogram.length);
	document.body.classList.toggle("none-kept", !data.windows.length);
	part("report").hidden = false;
	part("about").toggleAttribute("open", !data.windows.length && !data.isUnwritten);
	showSummary(selection, bookmark(selection));
	showCaptures(selection);
	if (data.histogram.length)
		new Histogram(selection);
	showChanges(selection, data.windows.length ? showKeptWindows(selection) : () => {});
}

async function main() {
	followTheme();
	addEventListener("wheel", hideTooltip, {passive: true});
	// The page's own changes to its address do not come here: only a link's, or the reader's.
	addEventListener("hashchange", () => location.reload());
	try {
		showReport(chooseRule(await loadData()));
		part("loading").hidden = true;
	} catch (error) {
		part("loading").textContent = "This report cannot be shown. The file may be cut " +
			`short, or the browser older than 2023. (${error})`;
		throw error;
	}
}

main();
