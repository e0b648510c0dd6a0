// A service on Node's http, with the routes that tests/support/web_servers.py lists.
// The arguments are a port and, for TLS, a file with a certificate and its key.
"use strict";

const [port, identity] = process.argv.slice(2);

function answer(query, reply) {
	reply.end("ok");
}

function sleep(query, reply) {
	setTimeout(answer, Number(query.get("ms")), query, reply);
}

function parts(query, reply) {
	reply.write("first");
	sleep(query, reply);
}

function large(query, reply) {
	reply.end(Buffer.alloc(1 << 20));
}

function rebuildIndex(milliseconds) {
	let sum = 0;
	for (const end = Date.now() + milliseconds; Date.now() < end;) {
		for (let i = 0; i < 10000; i++) sum = (sum * 31 + i) % 1009;
	}
	return sum;
}

function stall(query, reply) {
	require("fs").writeSync(1, "{\"event\": \"stalling\"}\n");
	rebuildIndex(Number(query.get("ms")));
	answer(query, reply);
}

let kept;

// It needs --expose-gc.
function collect(query, reply) {
	kept = kept || Array.from({ length: 500000 }, (_, id) => ({ id }));
	global.gc();
	answer(query, reply);
}

function fetchRates(query, reply) {
	const peer = require("net").connect(Number(query.get("port")), "127.0.0.1");
	peer.write("GET /sleep?ms=100 HTTP/1.0\r\n\r\n");
	peer.once("data", () => answer(query, reply));
}

function expireCarts() {
	rebuildIndex(20);
}

function housekeep(query, reply) {
	setInterval(expireCarts, 50);
	answer(query, reply);
}

const routes = new Map([["/sleep", sleep], ["/parts", parts], ["/large", large], ["/stall", stall],
	["/collect", collect], ["/rates", fetchRates], ["/housekeep", housekeep]]);

function serve(request, reply) {
	const url = new URL(request.url, "http://shop");
	request.resume().on("end", () => (routes.get(url.pathname) || answer)(url.searchParams, reply));
}

const pem = identity && require("fs").readFileSync(identity);
const server = require(pem ? "https" : "http").createServer({ cert: pem, key: pem }, serve);
server.keepAliveTimeout = 0;
server.listen(Number(port), "127.0.0.1");
