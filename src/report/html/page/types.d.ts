// What the files of src/report/html write. Times are in nanoseconds, a moment counts from the
// data's origin, and an index of -1 means none.

type Span = [low: number, high: number];

/** The page holds one for each rule. */
interface Data {
	/** The rule's name, or its triggers. */
	title: string;
	/** Nothing can be said of the captures but that they are incomplete. */
	isUnwritten: boolean;
	request: ReportRequest;
	comparison?: Comparison;
	/** In seconds since 1970. */
	origin: number;
	captures: Capture[];
	/** Within the report's range. */
	recorded: number;
	seen: number;
	kept: number;
	/** "windows", or "requests on :8080". */
	seenWhat: string;
	percentiles: Percentiles;
	/** The windows that those leave out, in words. */
	leftOut: string;
	/** How long --budget had the probes off. */
	blind: number;
	histogram: [bucket: number, count: number][];
	periods: Period[];
	notes: {isWarning: boolean; text: string}[];
	whyEmpty: string;
	/** Of all the kept windows, the heaviest first. */
	causes: Cause[];
	counters: [name: string, description: string, value: number][];
	events: {name: string; isTime: boolean}[];
	/** The event to open on. */
	event: number;
	countNames: string[];
	/** Why a count is null. */
	whyNoCount: string;
	/** Which cgroup used what CPU quota, in words. */
	quotas: string[];
	labels: string[];
	/** Statements of one shape are one group. Only the heaviest have sums. */
	labelGroups: {name: string; seen?: LabelSeen; kept?: LabelSum}[];
	groupOfLabel: number[];
	threads: {pid: number; tid: number; comm: string}[];
	cgroups: string[];
	/** The kept ones that the page lists. arrange() takes the baseline windows out of them. */
	windows: Kept[];
	baselines: Kept[];
	/** Only if it does not list them all. */
	whole?: Whole;
	frames: {name: string; kind: FrameKind}[];
	/** Each lists frames: a thread's name, then its stack from the outermost function in. */
	traces: number[][];
	/** For each trace, the program's innermost function, with its commonest line; or "". */
	places: string[];
	links: Link[];
}

type FrameKind =
	"user" | "library" | "runtime" | "system" | "kernel" | "thread" | "probe" | "before" | "unknown";

type Percentiles = {p50: number; p99: number; p999: number; max: number};
/** Of a label's windows, kept or not. */
type LabelSeen = {count: number; p99: number};
/** Of its kept ones. */
type LabelSum = {count: number; total: number; times: number[]};
/** With `isWeighted`, each window counts for all that it stands for. */
type Chosen = {windows: Kept[]; isWeighted: boolean};

/** The options that the report was made with. */
interface ReportRequest {
	/** Its filters, for people. */
	words: string;
	paths: string[];
	rule: string;
	label: string;
	slowerThan: number;
	/** --event left out the samples of the others. */
	oneEvent: boolean;
	oneWindow: boolean;
	withBefore: boolean;
}

interface Comparison {
	against: string;
	/** Of the other side; null if that lacks this rule. */
	percentiles: Percentiles | null;
	changes: Change[];
	notes: string[];
}

interface Change {
	isOfLabel: boolean;
	cause: number;
	title: string;
	root: string;
	evidence: string;
	/** Means for each window seen. */
	before: number;
	after: number;
}

/** The windows, kept or not, that ended in a stretch of one capture. */
interface Period {
	capture: number;
	/** From the start of its capture, until arrange() makes moments of them. */
	span: Span;
	seen: number;
	max: number;
	/** Each bucket's number, and then its count. */
	buckets: number[];
}

/** Sums over all the kept windows. */
interface Whole {
	/** Each window of this duration or more is listed. */
	allOver: number;
	abandoned: number;
	stillOpen: number;
	times: number[];
	/** Of the history, of wall time, and then of each event. */
	profiles: {weights: [trace: number, state: number, weight: number][]; samples: number}[];
}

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
	/** The first half of its windows' uids. */
	tag: string;
	rule: string;
	target: string;
	pacer: string;
	host: string;
	kernel: string;
	version: string;
	/** A moment. */
	started: number;
	duration: number;
	/** The moments of it that are within the report's range. */
	span: Span;
	/** The report's time zone, as it was then. */
	zone: {name: string; ahead: number};
	after: number;
	before: number;
	/** Equal for captures that share their history. */
	recording: number;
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
	cgroup: number;
	/** How many windows it stands for, with itself. */
	weight: number;
	isBaseline?: boolean;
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
	/** The same, from arrange(). */
	moment: number;
	/** Of an abandoned window, only how long it stayed open. */
	duration: number;
	/** The age at which sampling began. */
	after: number;
	/** By state. All are 0 when the scope is wider than a thread. */
	times: number[];
	counts: [name: number, value: number | null][];
	/** The trace for running time that no sample explains. */
	unattributed: number;
	/** Its time in the states other than running, and the part of that before --after. */
	slices: [trace: number, state: number, weight: number, early: number][];
	waits: Wait[];
	/** Its critical path, if the capture has one. */
	parts: [age: number, length: number, state: number, link: number][];
	/** A cause may be past the end of the page's. */
	causes: [cause: number, weight: number][];
	/** Of overlapping windows, only the oldest holds a sample. */
	samples: Samples;
	/** Those that it admits, of windows that are not listed. */
	shared?: Samples;
	/** Its history, less what an earlier window holds. */
	before?: Samples;
	beforeSampled?: number;
}

/** SAMPLE_FIELDS numbers for each. It stands for `oneIn`, where there were too many. */
type Samples = {oneIn: number; rows: number[]};

type Wait = [
	age: number, blocked: number, runnable: number, count: number,
	trace: number, waker: number, wakerTrace: number, holder: number,
	throttled: number, quota: number,
];

// Missing from the declarations of TypeScript 4.
declare class DecompressionStream extends TransformStream<Uint8Array, Uint8Array> {
	constructor(format: "deflate");
}
