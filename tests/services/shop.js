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

const routes = new Map([["/sleep", sleep], ["/parts", parts], ["/large", large]]);

function serve(request, reply) {
	const url = new URL(request.url, "http://shop");
	request.resume().on("end", () => (routes.get(url.pathname) || answer)(url.searchParams, reply));
}

const pem = identity && require("fs").readFileSync(identity);
const server = require(pem ? "https" : "http").createServer({ cert: pem, key: pem }, serve);
server.keepAliveTimeout = 0;
server.listen(Number(port), "127.0.0.1");
