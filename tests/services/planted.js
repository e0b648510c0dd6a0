// A service on Node's http with the planted causes that tests/kernel/test_runtime_causes.py
// describes. The argument is a port. It needs --expose-gc.
/* global Atomics, SharedArrayBuffer */
"use strict";
const { execFileSync } = require("child_process");
const fs = require("fs");
const net = require("net");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");

// Each word is a semaphore. The first three serve as mutexes.
const [CATALOGUE, JOURNAL, UNRELATED, HELD, INNER_HELD, WANTED, DONE, NEVER] = Array(8).keys();
const words = workerData || new Int32Array(new SharedArrayBuffer(32)).fill(1, 0, HELD);
const block = Buffer.alloc(1 << 20);

function take(word) {
	while (!Atomics.exchange(words, word, 0)) Atomics.wait(words, word, 0);
}

function give(word) {
	Atomics.store(words, word, 1);
	Atomics.notify(words, word, 1);
}

function log(event, fields) {
	fs.writeSync(1, JSON.stringify({ event, ...fields }) + "\n");
}

function spin(ms) {
	let sum = 0;
	for (const end = Date.now() + ms; Date.now() < end;) {
		for (let i = 0; i < 10000; i++) sum = (sum * 31 + i) % 1009;
	}
	return sum;
}

function runDecoy() {
	for (;;) {
		take(UNRELATED);
		spin(2);
		give(UNRELATED);
		Atomics.wait(words, NEVER, 0, 8);
	}
}

function rebuildIndex(ms) {
	spin(ms);
}

function flushJournal() {
	const journal = fs.openSync("planted.journal", "r+");
	fs.writeSync(journal, block);
	fs.fsyncSync(journal);
	fs.closeSync(journal);
}

function passThrough(lock) {
	give(WANTED);
	take(lock);
	give(lock);
}

// It says on HELD that it has the lock, and works when that is wanted.
function hold(lock, held, work) {
	take(lock);
	give(held);
	take(WANTED);
	work();
	give(lock);
}

// What the workers can be asked to do.
const jobs = {
	decoy: runDecoy,
	index: (ms) => hold(CATALOGUE, HELD, () => rebuildIndex(ms)),
	commit: () => hold(CATALOGUE, HELD, () => {
		give(DONE);
		take(INNER_HELD);
		passThrough(JOURNAL);
	}),
	flush: () => {
		take(DONE);
		hold(JOURNAL, INNER_HELD, flushJournal);
	},
	produce: (ms) => {
		rebuildIndex(ms);
		give(DONE);
	},
};
const workers = isMainThread ? [1, 2, 3, 4].map(() => new Worker(__filename, { workerData: words }))
	: [];

function ask(address) {
	return new Promise((resolve) => {
		net.connect(address).once("data", resolve).write("GET / HTTP/1.0\r\n\r\n");
	});
}

function waitToGo() {
	log("waiting");
	while (!fs.existsSync("planted.go")) spin(1);
}

let kept;

const routes = {
	onCpu(ms) {
		spin(ms);
	},
	onMutex(ms) {
		workers[0].postMessage(["index", ms]);
		take(HELD);
		passThrough(CATALOGUE);
	},
	onCondition(ms) {
		workers[0].postMessage(["produce", ms]);
		take(DONE);
	},
	onChain() {
		workers[0].postMessage(["commit"]);
		workers[1].postMessage(["flush"]);
		take(HELD);
		passThrough(CATALOGUE);
	},
	onStall() {
		waitToGo();
	},
	onTcp: (port) => ask({ port, host: "127.0.0.1" }),
	onUnix: () => ask("planted.sock"),
	onDownload: spin,
	onChild(ms) {
		execFileSync("sleep", [`${ms}e-3`]);
	},
	onPipe() {
		const orders = fs.openSync("planted.fifo", "r");
		log("waiting");
		fs.readSync(orders, block, 0, 1);
		fs.closeSync(orders);
	},
	onSleep(ms) {
		Atomics.wait(words, NEVER, 0, ms);
	},
	onStopped() {
		waitToGo();
	},
	onGc(ms) {
		kept = kept || Array.from({ length: 300000 }, (_, id) => ({ id }));
		for (const end = Date.now() + ms; Date.now() < end;) global.gc();
	},
	onTimer(ms) {
		const timer = setInterval(function expireCarts() {
			spin(5);
		}, 20);
		return new Promise((resolve) => setTimeout(resolve, ms)).then(() => clearInterval(timer));
	},
};

async function serve(request, reply) {
	const [path, argument] = request.url.slice(1).split("?");
	const route = routes[`on${path.replace(/./, (first) => first.toUpperCase())}`];
	if (route) {
		const began = process.hrtime.bigint();
		await route(Number(argument));
		log("served", { ns: Number(process.hrtime.bigint() - began) });
	}
	reply.end(path === "download" ? Buffer.alloc(8 << 20) : "ok");
}

if (isMainThread) {
	workers.slice(2).forEach((worker) => worker.postMessage(["decoy"]));
	const server = require("http").createServer(serve);
	server.keepAliveTimeout = 0;
	server.listen(Number(process.argv[2]), "127.0.0.1");
} else {
	parentPort.on("message", ([job, argument]) => jobs[job](argument));
}
