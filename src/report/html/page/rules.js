// Captures of different rules: a row of figures for each, and the choice of the one to explore.

import {element, part} from "./dom.js";
import {figuresOf} from "./summary.js";

/**
 * @param {Data} data
 * @param {number} index
 * @param {boolean} isChosen
 */
function ruleRow(data, index, isChosen) {
	const link = element("a", "", element("b", "code", data.title), ...figuresOf(data)
		.map(([name, value]) => element("span", "", element("span", "muted", `${name} `), value)));

	link.href = `#rule-${index + 1}`;
	if (isChosen)
		link.setAttribute("aria-current", "page");
	return link;
}

/**
 * The address names the rule, so that Back and bookmarks work.
 * @param {Data[]} rules
 */
export function chooseRule(rules) {
	const chosen = rules[Number(location.hash.replace("#rule-", "")) - 1] || rules[0];

	if (rules.length > 1) {
		part("rules").append(...rules.map((data, index) => ruleRow(data, index, data === chosen)));
		addEventListener("hashchange", () => location.reload());
	}
	return chosen;
}
