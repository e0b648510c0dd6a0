// The shapes of yardstick.c, and `churn`: COUNT functions, each compiled, run and dropped.
"use strict";
const { once } = require("events");
const fs = require("fs");
const net = require("net");
const vm = require("vm");

const REQUEST = Buffer.from("GET /items HTTP/1.1\r\nHost: shop\r\n\r\n");
const REPLY = Buffer.from("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
let serial = 0;

function work(count) {
	let sum = 0;
	for (let i = 0; i < count * 2000; i++) sum = (sum * 31 + i) % 1009;
	return sum;
}

function callerOf(callee) {
	const source = `(callee) => function step${++serial}(count) { return callee(count) + 1; }`;
	return vm.runInThisContext(source, `/srv/shop/module${serial}.js`)(callee);
}

let outermost = work;
for (let i = 0; i < 47; i++) outermost = callerOf(outermost);

function inWindow(run, count) {
	const parent = process.ppid;
	run(count);
	fs.statfsSync("/");
	return parent;
}

function deep(count) {
	inWindow(outermost, count);
}

function churn(count) {
	for (let i = 0; i < count; i++) inWindow(callerOf(work), 50);
}

async function requests(count) {
	const listener = net.createServer((server) => server.on("data", () => server.write(REPLY)));
	await once(listener.listen(0, "127.0.0.1"), "listening");
	const client = net.connect(listener.address().port, "127.0.0.1");
	client.on("data", () => (--count > 0 ? client.write(REQUEST) : client.end()));
	client.write(REQUEST);
	await once(client, "close");
	listener.close();
}

async function main() {
	await requests(30000);
	fs.writeSync(1, "{\"event\": \"ready\"}\n");
	for await (const line of require("readline").createInterface({ input: process.stdin })) {
		const [shape, count] = line.split(" ");
		const start = process.hrtime.bigint();
		await { deep, churn, requests }[shape](Number(count));
		fs.writeSync(1, `{"event": "done", "ns": ${process.hrtime.bigint() - start}}\n`);
	}
}

main();
