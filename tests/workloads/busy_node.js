// Runs JavaScript that V8 compiles. Reading process.ppid opens a window; process.kill() ends it.
function sumOfRoots(count) {
	let sum = 0;
	for (let i = 0; i < count; i++) sum += Math.sqrt(i);
	return sum;
}

function handleRequest() {
	const rows = Array.from({ length: 200 }, (_, id) => ({ id, value: sumOfRoots(2000) }));
	return JSON.parse(JSON.stringify(rows)).length;
}

setImmediate(() => {
	console.log(JSON.stringify({ event: "ready", pid: process.pid }));
	require("fs").readSync(0, Buffer.alloc(1));
	process.ppid;
	for (let i = 0; i < 300; i++) handleRequest();
	process.kill(process.pid, 0);
});
