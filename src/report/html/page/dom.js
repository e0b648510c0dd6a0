// Elements, and the tooltip. Strings only ever become text nodes.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
	const made = document.createElement(tag);

	if (className)
		made.className = className;
	made.append(...children);
	return made;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
	const found = document.getElementById(id);

	if (!(found instanceof type))
		throw new Error(`the page has no ${id}`);
	return found;
}

/** @param {string} id */
export function part(id) {
	return find(id, HTMLElement);
}

/**
 * @param {Child} content
 * @param {() => void} action
 */
export function button(content, action) {
	const made = element("button", "", content);

	made.type = "button";
	made.addEventListener("click", action);
	return made;
}

/** @param {string[][]} pairs terms and their values, for a list of definitions */
export function definitions(pairs) {
	return pairs.map(([term, value]) =>
		element("div", "", element("dt", "", term), element("dd", "", value)));
}

/**
 * Fills a group with buttons of which one is pressed. Returns a way to press.
 * @param {string} id
 * @param {string[]} titles
 * @param {number} pressed at first
 * @param {(index: number) => void} choose
 */
export function choices(id, titles, pressed, choose) {
	const buttons = titles.map((title, index) => button(title, () => {
		press(index);
		choose(index);
	}));

	/** @param {number} index */
	function press(index) {
		buttons.forEach((each, at) => each.setAttribute("aria-pressed", `${at === index}`));
	}

	press(pressed);
	part(id).replaceChildren(...buttons);
	return (/** @type {number} */ index) => buttons[index].click();
}

/**
 * Binds keys by name. Chords stay with the browser.
 * @param {HTMLElement} target
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(target, actions) {
	target.addEventListener("keydown", event => {
		const chord = event.ctrlKey || event.metaKey || event.altKey;

		if (event.target !== target || chord || !actions[event.key])
			return;
		event.preventDefault();
		event.stopPropagation();
		actions[event.key](event);
	});
}

/**
 * Tells a screen reader.
 * @param {string} text
 */
export function announce(text) {
	part("announcer").textContent = text;
}

/**
 * @param {{clientX: number, clientY: number}} at
 * @param {string} title
 * @param {Child[]} lines
 */
export function showTooltip(at, title, lines) {
	const tooltip = part("tooltip");
	const gap = 14;

	tooltip.replaceChildren(element("b", "code", title),
		...lines.map(line => element("div", "", line)));
	tooltip.hidden = false;

	const {width, height} = tooltip.getBoundingClientRect();
	const left = Math.min(at.clientX + gap, document.body.clientWidth - width - gap);
	const fitsBelow = at.clientY + gap + height < innerHeight;
	const top = fitsBelow ? at.clientY + gap : at.clientY - gap - height;

	tooltip.style.transform = `translate(${Math.max(0, left)}px, ${Math.max(0, top)}px)`;
}

export function hideTooltip() {
	part("tooltip").hidden = true;
}
