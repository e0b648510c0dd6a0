// Captures of different rules: a row of figures for each, and the choice of the one to explore.

import {OPENED} from "./address.js";
import {element, part} from "./dom.js";
import {seenIn} from "./seen.js";
import {figuresOf} from "./summary.js";

/**
 * Two rules may have one name, or one set of triggers, but no capture in common.
 * @param {Data} data
 */
function ruleName({captures}) {
	return captures[0].tag;
}

/**
 * @param {Data} data
 * @param {boolean} isChosen
 */
function ruleRow(data, isChosen) {
	const link = element("a", "", element("b", "code", data.title),
		...figuresOf(data, seenIn(data, null, null)).map(([name, value]) =>
			element("span", "", element("span", "muted", `${name} `), value)));

	link.href = `#${new URLSearchParams({rule: ruleName(data)})}`;
	if (isChosen)
		link.setAttribute("aria-current", "page");
	return link;
}

/**
 * The address names the rule, so that Back and bookmarks work.
 * @param {Data[]} rules
 */
export function chooseRule(rules) {
	const named = OPENED.get("rule");
	const chosen = rules.find(data => data.captures.some(({tag}) => tag === named)) || rules[0];

	if (rules.length > 1)
		part("rules").append(...rules.map(data => ruleRow(data, data === chosen)));
	return chosen;
}
