// Usage: cart.js shapes|plugins|collect COUNT. Reading process.ppid opens a window, and
// process.kill() ends it.
"use strict";
const fs = require("fs");
const vm = require("vm");

let tracing = false;

function log(event, fields) {
	fs.writeSync(1, JSON.stringify({ event, ...fields }) + "\n");
}

function waitForGo() {
	log("ready");
	fs.readSync(0, Buffer.alloc(1));
}

function open() {
	return process.ppid;
}

function close() {
	process.kill(process.pid, 0);
}

function trace() {
	Error.stackTraceLimit = Infinity;
	Error.prepareStackTrace = (_, sites) => sites
		.filter((site) => site.getFileName() && !site.isAsync())
		.map((site) => [site.getFunctionName(), site.getFileName(), site.getLineNumber()]);
	log("stack", { frames: new Error().stack });
	Error.prepareStackTrace = undefined;
	return 0;
}

function tax(amount) {
	for (let i = 0; i < 200; i++) amount = (amount * 31 + i) % 1009;
	return tracing ? trace() : amount;
}

function price(item) {
	return tax(item) + 1;
}

class Cart {
	constructor(count) {
		this.rows = Array.from({ length: count }, function makeRow(_, id) {
			return { id, name: `item ${id}`, price: price(id) };
		});
	}

	get größe() {
		return tracing ? trace() : JSON.stringify(this.rows).length;
	}

	*[Symbol.iterator]() {
		yield* this.rows;
	}

	total(discount) {
		// A new closure each time, which the collector has moved long before perfgate looks.
		const discounted = (row) => price(row.id) - discount;
		return this.rows.map(discounted).reduce(function add(sum, each) {
			return tracing ? trace() : sum + each;
		});
	}
}

function bundle(depth) {
	return depth ? bundle(depth - 1) + 1 : price(depth);
}

function matches(cart) {
	return tracing ? trace() : cart.rows.filter((row) => /^(\w+\s?)+$/.test(row.name)).length;
}

function refuse() {
	throw new Error(tracing ? trace() : "refused");
}

async function renderInvoice(discount) {
	const cart = new Cart(tracing ? 2 : 40);
	await null;
	let sum = cart.total(discount);
	sum += cart.größe;
	sum += bundle(12);
	sum += matches(cart);
	try {
		refuse();
	} catch (refusal) {
		sum++;
	}
	return sum;
}

async function shapes(rounds) {
	for (let round = 0; round <= rounds; round++) {
		await null;
		tracing = round === 0;
		if (round === 1) {
			waitForGo();
			open();
		}
		// A number of another kind makes V8 throw away the code that it has optimised.
		await renderInvoice(round < rounds / 2 ? 1 : 0.5);
	}
	close();
}

// Functions that differ only in name. Each is collected, so that the next takes its addresses.
// One more follows in peace.
function plugins(count, milliseconds) {
	waitForGo();
	for (let number = 1; number <= count; number++) {
		global.gc();
		global.gc();
		use(number, milliseconds);
	}
	waitForGo();
	use(count + 1, milliseconds);
}

function use(number, milliseconds) {
	const name = `plugin${String(number).padStart(5, "0")}`;
	const source = `(function ${name}() { for (let i = 0; i < 999; i++) this.sum = i; })`;
	const plugin = vm.runInThisContext(source);
	open();
	for (const end = Date.now() + milliseconds; Date.now() < end;) plugin.call({});
	close();
}

function collect(count) {
	waitForGo();
	open();
	for (let i = 0; i < count; i++) global.gc();
	close();
}

setImmediate(async () => {
	await { shapes, plugins, collect }[process.argv[2]](...process.argv.slice(3).map(Number));
	waitForGo();
});
