// Starts the page: the theme, the views, and the keys that work everywhere.

import {showCauses} from "./causes.js";
import {hasDuration, loadData} from "./data.js";
import {hideTooltip, part} from "./dom.js";
import {Explorer} from "./explorer.js";
import {showFilters} from "./filters.js";
import {Histogram} from "./histogram.js";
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

	apply(system.matches);
	system.addEventListener("change", () => apply(system.matches));
	part("theme").addEventListener("click", () => apply(dataset.theme !== "dark"));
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

/** @param {Data} data */
function showReport(data) {
	const selection = new Selection(data);

	document.body.classList.toggle("none-seen", !data.histogram.length && !data.windows.length);
	document.body.classList.toggle("none-ended", !data.histogram.length);
	document.body.classList.toggle("none-kept", !data.windows.length);
	part("report").hidden = false;
	showSummary(data);
	if (data.histogram.length)
		new Histogram(selection);
	if (!data.windows.length) {
		part("about").toggleAttribute("open", !data.isUnwritten);
		return;
	}
	if (data.windows.some(hasDuration))
		new Scatter(selection);
	showWindows(selection);
	showFilters(selection);
	new Timeline(selection);

	const explorer = new Explorer(selection);

	showCauses(selection, cause => explorer.reveal(cause));
	bindKeys(selection, explorer);
}

async function main() {
	followTheme();
	addEventListener("wheel", hideTooltip, {passive: true});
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
