// What data.c and summary.c write. Times are in nanoseconds, and an index of -1 means none.

type Span = [low: number, high: number];

/** The page holds one for each rule. */
interface Data {
	/** The rule's name, or its triggers. */
	title: string;
	/** Nothing can be said of the captures but that they are incomplete. */
	isUnwritten: boolean;
	captures: Capture[];
	seen: number;
	/** "windows", or "requests on :8080". */
	seenWhat: string;
	percentiles: {p50: number; p99: number; p999: number; max: number};
	/** The windows that those leave out, in words. */
	leftOut: string;
	/** How long --budget had the probes off. */
	blind: number;
	histogram: [low: number, high: number, count: number][];
	notes: {isWarning: boolean; text: string}[];
	whyEmpty: string;
	/** The heaviest few, of all the kept windows. */
	causes: Cause[];
	counters: [name: string, description: string, value: number][];
	events: {name: string; isTime: boolean}[];
	/** The event to open on. */
	event: number;
	/** --event left out the samples of the others. */
	oneEvent: boolean;
	oneWindow: boolean;
	countNames: string[];
	/** Why a count is null. */
	whyNoCount: string;
	/** Which cgroup used what CPU quota, in words. */
	quotas: string[];
	labels: string[];
	/** Statements of one shape are one group. `seen` counts windows that were not kept too. */
	labelGroups: {name: string, seen: number | null}[];
	groupOfLabel: number[];
	threads: {pid: number; tid: number; comm: string}[];
	/** The kept ones. */
	windows: Kept[];
	/** Of wall time, then of each event. */
	baselines: Baseline[];
	frames: {name: string; kind: FrameKind}[];
	/** Each lists frames: a thread's name, then its stack from the outermost function in. */
	traces: number[][];
	/** For each trace, the program's innermost function, with its commonest line; or "". */
	places: string[];
	links: Link[];
}

type FrameKind =
	"user" | "library" | "runtime" | "system" | "kernel" | "thread" | "probe" | "unknown";

/** What one thread of a chain was doing. */
interface Link {
	thread: number;
	reason: string;
	/** The reason and its resource. */
	words: string;
	/** As in places, but exact. */
	place: string;
	/** How the next link bears on this one, such as "held by". */
	relation: string;
	/** Of a thread outside the target. */
	cgroup: string;
	trace: number;
	next: number;
}

interface Capture {
	path: string;
	rule: string;
	target: string;
	pacer: string;
	host: string;
	kernel: string;
	version: string;
	started: string;
	duration: number;
	after: number;
	/** The event that divides running time. */
	clock: number;
	triggers: {text: string; opens: boolean; hits: number; matches: number}[];
}

interface Cause {
	state: number;
	reason: string;
	share: number;
	/** From the window's own thread to the root. */
	chain: {sentence: string; where: string}[];
	/** From the outermost function in. */
	frames: number[];
}

interface Kept {
	id: number;
	capture: number;
	thread: number;
	label: number;
	cpu: number;
	scope: "thread" | "process" | "cpu" | "all";
	end: "close" | "timeout" | "exit" | "stop" | "abandoned";
	/** Why it stays out of percentiles, and is profiled only alone. */
	leftOut?: "abandoned" | "still open";
	/** Of a request that failed, or whose client gave up. */
	outcome?: string;
	lostSamples: boolean;
	/** From the start of its capture. */
	start: number;
	/** Of an abandoned window, only how long it stayed open. */
	duration: number;
	/** The age at which sampling began. */
	after: number;
	/** By state. All are 0 when the scope is wider than a thread. */
	times: number[];
	counts: [name: number, value: number | null][];
	/** The trace for running time that no sample explains. */
	unattributed: number;
	/** Its time in the states other than running. */
	slices: [trace: number, state: number, weight: number][];
	waits: Wait[];
	/** Its critical path, if the capture has one. */
	parts: [age: number, length: number, state: number, link: number][];
	/** Those of the page's causes that it has time in. */
	causes: number[];
	/** SAMPLE_FIELDS numbers each. Of overlapping windows, only the oldest holds a sample. */
	samples: number[];
}

type Wait = [
	age: number, blocked: number, runnable: number, count: number,
	trace: number, waker: number, wakerTrace: number, holder: number,
	throttled: number, quota: number,
];

interface Baseline {
	windows: number;
	meanDuration: number;
	/** Means per window, from the age of --after on and before it. */
	contrasts: [trace: number, typical: number, early: number][];
}

// Missing from the declarations of TypeScript 4.
declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
	constructor(format: "deflate");
}
