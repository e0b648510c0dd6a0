/* Framing and shapes. Each conversation is cut at every byte, on the host, and run in BPF too. */
#include <bpf/bpf.h>
#include <stdio.h>

#include "../support/conversation.h"
#include "model/sql_shape.h"
#include "records.h"
#include "seeded.h"

#include "protocol_test.skel.h"

#define MAX_LINES 24

/*
 * Lines come in pairs: what the server reads (>) or sends (<), and what must come of it. A line "."
 * is a quiet period. In the bytes:
 *   ~N       alone, is N bytes that cannot be seen
 *   `N`      is N letters, or a zero if N is 0
 *   {T:...}  is a message of PostgreSQL, of type T or of none, in which | is a zero
 *   ^T:N^    is a record of TLS, of type T and N bytes; ^T:N:...^ gives its first bytes
 */
struct dialogue {
	const char *name;
	const char *lines[MAX_LINES];
};

/* clang-format off */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
#define GET(path) ">GET " path " HTTP/1.1\r\nHost: a\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define CHUNKED "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
#define STARTUP "{:|\3||user|secret||}"
#define READY "{Z:I}"
#define STARTED ">" STARTUP, "idle", "<{R:||||}{K:12345678}" READY, "idle"
#define SYNC "{E:|||||}{S:}"
#define PING ">*1\r\n$4\r\nPING\r\n", "began [PING] serving", "<+PONG\r\n", "answered ended idle"
#define HELLO_1_3(offer) ">^22:300:\1" offer "^", "idle", "<^22:122:\2|^^20:1^^23:27^^23:900^^23:53^", "idle"

static const struct dialogue dialogues[] = {
	{"http_length", {GET("/items/7?key=secret"), "began [GET /items/:id] serving",
	 "<HTTP/1.1 404 No\r\nconTENT-length:\t 5 \r\nX-Content-Length: 9\r\nContent-Language: 1\r\n\r\nab",
	 "answered 404 serving", "<cde", "answered ended 404 idle",
	 GET("/"), "began [GET /] serving", "<" OK, "answered ended 200 idle"}},
	{"http_bare_newlines", {">GET /a HTTP/1.0\nC:\nA: b\n\n", "began [GET /a] serving",
	 "<HTTP/1.0 200\nContent-Length:1\n\nx", "answered ended 200 idle", ">\r\n", "idle"}},
	{"http_chunks", {GET("/a"), "began [GET /a] serving",
	 "<" CHUNKED "1A;x=1\r\n`26`\r\n5\r\n0\r\n\r\n\r\n", "answered 200 serving",
	 "<0\r\nContent-Length: 9\r\n", "answered 200 serving", "<\r\n", "answered ended 200 idle"}},
	{"http_unseen_body", {GET("/a"), "began [GET /a] serving",
	 "<HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n", "answered 200 serving",
	 "<~999", "answered 200 serving", "<~1", "answered ended 200 idle",
	 GET("/b"), "began [GET /b] serving", "<" CHUNKED "100\r\n", "answered 200 serving",
	 "<~256", "answered 200 serving", "<\r\n0\r\n\r\n", "answered ended 200 idle"}},
	{"http_unseen_headers", {GET("/a"), "began [GET /a] serving", "<~50", "answered may-end inferred",
	 GET("/b"), "ended-earlier began [GET /b] serving", "<" OK, "answered ended 200 idle"}},
	{"http_until_close", {GET("/a"), "began [GET /a] serving",
	 "<HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n" OK, "answered 200 until-close",
	 GET("/b"), "ended-earlier began [GET /b] serving", "<" OK, "answered ended 200 idle"}},
	{"http_without_a_body", {">HEAD /a HTTP/1.1\r\n\r\n", "began [HEAD /a] serving",
	 "<HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", "answered ended 200 idle",
	 GET("/b"), "began [GET /b] serving", "<HTTP/1.1 204 No\r\n\r\n", "answered ended 204 idle",
	 GET("/c"), "began [GET /c] serving",
	 "<HTTP/1.1 304 No\r\nContent-Length: 9\r\n\r\n", "answered ended 304 idle"}},
	{"http_continue", {">PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 700\r\n\r\n",
	 "began [PUT /a] receiving", "<HTTP/1.1 100 Continue\r\n\r\n", "answered receiving",
	 ">GET /secret HTTP/1.1\r\n\r\n`676`", "serving",
	 "<HTTP/1.1 103 Hints\r\nLink: a\r\n\r\n", "answered serving", "<" OK, "answered ended 200 idle"}},
	{"http_chunked_upload", {">POST /a HTTP/1.1\r\ntransfer-encoding: gzip, Chunked\r\n\r\n3\r\nabc\r\n",
	 "began [POST /a] receiving", ">0\r\n\r\n", "serving", "<" OK, "answered ended 200 idle"}},
	{"http_refused_upload", {">POST /a HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc", "began [POST /a] receiving",
	 "<HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n", "answered ended 413 idle", ">defghi", "idle",
	 GET("/b"), "began [GET /b] serving"}},
	{"http_pipeline", {GET("/a") "HEAD /b HTTP/1.1\r\n\r\nGET /c HTTP/1.1\r\n\r\n", "began [GET /a] serving",
	 "<" OK "HTTP/1.1 500 No\r\nContent-Length: 2\r\n\r\n", "answered 200 serving",
	 "<" OK, "answered ended 200 idle", "<HTTP/1.1 408 No\r\nContent-Length: 0\r\n\r\n", "idle"}},
	{"http_upgrade", {GET("/chat"), "began [GET /chat] serving",
	 "<HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\n\r\n\x81", "answered ended upgrade 101 unpaired",
	 GET("/a"), "unpaired"}},
	{"http_tunnel", {">CONNECT secret:443 HTTP/1.1\r\n\r\n", "began [CONNECT] serving",
	 "<HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n", "answered ended 407 idle",
	 ">CONNECT secret:443 HTTP/1.1\r\n\r\n", "began [CONNECT] serving",
	 "<HTTP/1.1 200 OK\r\n\r\n", "answered ended upgrade 200 unpaired"}},
	{"http_2", {">PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "began http2 unpaired"}},
	{"http_event_stream", {GET("/feed"), "began [GET /feed] serving",
	 "<HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
	 "answered ended event-stream 200 idle", "<2\r\nab\r\n0\r\n\r\n", "idle",
	 GET("/b"), "began [GET /b] serving", "<" OK, "answered ended 200 idle"}},
	{"http_unknown_method", {">SECRET /a HTTP/1.1\r\n\r\n", "began serving", "<" OK, "answered ended 200 idle"}},
	{"http_joined_midway", {"<the end of a reply", "idle", ">=secret&b=2", "began serving inferred",
	 "<" OK, "answered may-end inferred", GET("/b"), "ended-earlier began [GET /b] serving",
	 "<" OK, "answered ended 200 idle"}},

	{"uncut_proxy_header", {">PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\nGET /a HTTP/1.1\r\n\r\n", "began [GET /a] serving"}},
	{"uncut_binary_proxy_header", {">\r\n\r\n`0`\r\nQUIT\n\x21\x11`0`\x0c`12`", "idle", HELLO_1_3("")}},

	{"postgres_start", {">{:\4\xd2\x16\x30}", "idle", "<N", "idle", ">{:\4\xd2\x16\x2f}", "idle", "<N", "idle",
	 ">" STARTUP, "idle", "<{R:|||\3}", "idle", ">{p:secret|}", "idle", "<{R:||||}{S:a|b|}" READY, "idle",
	 ">{Q:SELECT 1|}", "began [SELECT ?] serving", "<{C:SELECT 1|}" READY, "answered ended idle",
	 ">{X:}", "idle"}},
	{"postgres_cancel", {">{:\4\xd2\x16\x2e" "12345678}", "idle"}},
	{"postgres_rows", {STARTED, ">{Q:TABLE a|}", "began [TABLE a] serving",
	 "<{T:`30`}{D:Z|||\5I}{N:a||}{D:`700`}{C:a|}", "answered serving", "<" READY, "answered ended idle",
	 "<{A:1234a|b|}{N:a||}", "idle", ">{Q:|}", "began serving", "<{I:}" READY, "answered ended idle"}},
	{"postgres_extended", {STARTED, ">{P:|SELECT $1|||}{B:||||secret}", "began [SELECT ?] receiving",
	 ">{H:}", "serving", "<{1:}{2:}", "answered receiving", ">" SYNC, "serving",
	 "<{C:a|}" READY, "answered ended idle",
	 ">{B:||||secret}" SYNC, "began [SELECT ?] serving", "<" READY, "answered ended idle"}},
	{"postgres_prepared", {STARTED, ">{P:a|TABLE a|||}{P:b|TABLE b|||}{S:}", "began [TABLE a] serving",
	 "<" READY, "answered ended idle", ">{B:p|a|||}" SYNC, "began [TABLE a] serving",
	 "<" READY, "answered ended idle", ">{B:|b|||}" SYNC, "began [TABLE b] serving",
	 "<" READY, "answered ended idle", ">{B:|secret|||}" SYNC, "began serving"}},
	{"postgres_begin_gives_way", {STARTED,
	 ">{P:|BEGIN|||}{B:||||}{E:|}{P:|TABLE a|||}{B:||||}{E:|}{P:|COMMIT|||}{B:||||}" SYNC,
	 "began [TABLE a] serving"}},
	{"postgres_pipeline", {STARTED, ">{Q:TABLE a|}{Q:TABLE b|}{P:|TABLE c|||}", "began [TABLE a] serving",
	 "<" READY READY, "answered receiving", ">{S:}", "serving", "<" READY, "answered ended idle"}},
	{"postgres_copy_in", {STARTED, ">{Q:COPY a FROM STDIN|}", "began [COPY a FROM STDIN] serving",
	 "<{G:|||}", "answered receiving", ">{d:secret}{c:}", "serving", "<{C:a|}" READY, "answered ended idle",
	 ">{Q:COPY a FROM STDIN|}", "began [COPY a FROM STDIN] serving",
	 "<{G:|||}{E:a||}" READY, "answered ended idle", ">{d:secret}{c:}", "idle"}},
	{"postgres_extended_copy_in", {STARTED, ">{P:|COPY a FROM STDIN|||}{B:||||}" SYNC,
	 "began [COPY a FROM STDIN] serving", "<{1:}{2:}{G:|||}", "answered receiving",
	 ">{d:a}{S:}{c:}{S:}", "serving", "<{C:a|}" READY, "answered ended idle"}},
	{"postgres_copy_out", {STARTED, ">{Q:COPY a TO STDOUT|}", "began [COPY a TO STDOUT] serving",
	 "<{H:|||}{d:a}{c:}{C:a|}" READY, "answered ended idle"}},
	{"postgres_replication", {STARTED, ">{Q:START_REPLICATION 0/16B3748|}", "began [START_REPLICATION ?/?] serving",
	 "<{W:|||}{d:k}", "answered ended replication unpaired"}},
	{"postgres_gss", {">{:\4\xd2\x16\x30}", "idle", "<G", "idle", ">{:`40`}", "began serving inferred"}},
	{"postgres_tls", {">{:\4\xd2\x16\x2f}", "idle", "<S", "idle", HELLO_1_3(""),
	 ">^20:1^^23:69^^23:80^", "idle", "<^23:41^", "idle", ">^23:60^", "idle", "<^23:450^", "idle",
	 ">^23:40^", "began serving inferred", "<^23:90^", "answered may-end inferred",
	 ">^23:22^^23:19^", "ended-earlier unsure"}},
	{"uncut_postgres_joined_at_a_query", {">{Q:SELECT 'secret'|}", "began [SELECT ?] serving",
	 "<" READY, "answered ended idle"}},
	{"uncut_postgres_joined_at_a_bind", {">{B:|a|||}" SYNC, "began serving", "<" READY, "answered ended idle"}},
	{"uncut_postgres_joined_at_its_end", {">{X:}", "idle"}},
	{"uncut_postgres_joined_at_a_reply", {">{E:|||||}{S:}", "began serving inferred",
	 "<{C:a|}" READY, "answered ended idle", ">{P:|TABLE a|||}", "began [TABLE a] receiving"}},

	{"redis_resp2", {">*2\r\n$3\r\nget\r\n$6\r\nsecret\r\n", "began [GET] serving",
	 "<$-1\r\n", "answered ended idle", ">*3\r\n$21\r\nGEORADIUSBYMEMBER_ROX\r\n$0\r\n\r\n$9\r\nab", "began receiving",
	 ">\r\n*1\r\nc\r\n", "serving",
	 "<*4\r\n*2\r\n:1\r\n*0\r\n*-1\r\n$700\r\n`700`\r\n$3\r\n+\r\n", "answered serving", "<\r\n", "answered ended idle"}},
	{"redis_resp3", {PING, ">*1\r\n$4\r\nINFO\r\n", "began [INFO] serving",
	 "<>2\r\n+invalidate\r\n*1\r\n$1\r\na\r\n", "answered serving",
	 "<|1\r\n+a\r\n,1.5\r\n%2\r\n#t\r\n~1\r\n_\r\n(12\r\n", "answered serving",
	 "<=5\r\ntxt:a\r\n", "answered ended idle", "<>1\r\n+a\r\n", "idle", PING}},
	{"redis_pipeline", {">*1\r\n$5\r\nMULTI\r\n*2\r\n$4\r\nINCR\r\n$1\r\na\r\n*1\r\n$4\r\nEX", "began [MULTI] serving",
	 "<+OK\r\n+QUEUED\r\n", "answered receiving", ">EC\r\n", "serving", "<*1\r\n:1\r\n", "answered ended idle"}},
	{"redis_unknown_command", {PING, ">*1\r\n$6\r\nsecret\r\n", "began serving", "<-ERR\r\n", "answered ended idle",
	 ">secret\r\n", "began serving", "<-ERR\r\n", "answered ended idle", ">*1\r\n$4\r\nget1\r\n", "began serving"}},
	{"redis_inline", {">PING\r\n", "began serving", "<+PONG\r\n", "[PING] answered ended idle",
	 ">\r\nset a secret\r\nget a\r\n", "began [SET] serving", "<+OK\r\n$1\r\na\r\n", "answered ended idle"}},
	{"redis_inline_like_http", {">GET /secret\r\n", "began serving", "<$-1\r\n", "[GET] answered ended idle"}},
	{"redis_subscription", {">*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\na\r\n", "began [SUBSCRIBE] serving",
	 "<-NOAUTH\r\n", "answered ended idle", PING, ">*2\r\n$10\r\npsubscribe\r\n$1\r\na\r\n", "began [PSUBSCRIBE] serving",
	 "<>3\r\n+a\r\n+b\r\n:1\r\n", "answered ended subscription unpaired"}},
	{"redis_monitor", {">MONITOR\r\n", "began serving", "<+OK\r\n", "[MONITOR] answered ended subscription unpaired"}},
	{"redis_replication", {PING, ">*1\r\n$5\r\nPSYNC\r\n", "began [PSYNC] replication unpaired"}},
	{"redis_replies_off", {">*2\r\n$6\r\nCLIENT\r\n$2\r\nID\r\n", "began [CLIENT] serving", "<:1\r\n", "answered ended idle",
	 ">*3\r\n$6\r\nCLIENT\r\n$5\r\nreply\r\n$3\r\nOFF\r\n", "began [CLIENT] no-replies unpaired"}},
	{"memcached", {">get secret\r\n", "began serving", "<END\r\n", "answered may-end inferred"}},

	{"tls_1_3", {HELLO_1_3(""), ">^20:1^^23:53^", "idle", "<^23:250^^23:250^", "idle",
	 ">^23:90^", "began serving inferred", "<^23:250^^23:250^", "answered may-end inferred",
	 ">^23:90^^23:700^", "ended-earlier began serving inferred", "<^23:19^", "answered may-end inferred",
	 "<^23:19^", "may-end inferred", ">^23:19^", "ended-earlier unsure", "<^23:19^", "unsure"}},
	{"tls_1_3_tickets_after_a_request", {HELLO_1_3(""), ">^20:1^^23:69^^23:90^", "began serving inferred",
	 "<^23:250^", "answered until-close inferred", "<^23:250^", "serving inferred",
	 "<^23:300^", "answered may-end inferred"}},
	{"tls_1_3_without_tickets", {HELLO_1_3(""), ">^23:53^^23:90^", "began serving inferred",
	 "<^23:300^", "answered until-close inferred", ">^23:90^", "ended-earlier began serving inferred",
	 "<^23:300^", "answered may-end inferred"}},
	{"tls_1_3_retry_and_certificate", {">^22:300:\1^", "idle", "<^22:88:\2|^^20:1^", "idle",
	 ">^20:1^^22:300:\1^", "idle", "<^22:122:\2|^^23:900^", "idle", ">^23:800^^23:281^^23:53^", "idle",
	 ">^23:53^", "began serving inferred"}},
	{"tls_1_3_tiny_request", {HELLO_1_3(""), ">^23:53^", "idle", "<^23:250^^23:250^", "idle",
	 ">^23:19^", "unsure", "<^23:40^", "began answered may-end inferred"}},
	{"tls_1_2", {">^22:300:\1^", "idle", "<^22:90:\2|^^22:900:\xb|^^22:4:\xe|^", "idle",
	 ">^22:37^^20:1^^22:40^", "idle", "<^22:200:\4|^^20:1^^22:40^", "idle",
	 ">^23:53^", "began serving inferred", "<^23:250^^23:250^", "answered may-end inferred",
	 ">^21:26^", "may-end inferred", "<^21:26^", "may-end inferred"}},
	{"tls_1_2_greeting", {">^22:300:\1^", "idle", "<^22:90:\2|^^20:1^^22:40^^23:60^", "idle",
	 ">^20:1^^22:40^^23:53^", "began serving inferred"}},
	{"tls_http_2", {HELLO_1_3("\2h2"), ">^23:53^^23:200^", "began serving inferred",
	 "<^23:2500^", "answered may-end inferred", ">^23:26^", "http2 unpaired"}},
	{"tls_http_2_not_offered", {HELLO_1_3(""), ">^23:53^^23:41^^23:26^", "began serving inferred"}},
	{"tls_joined_midway", {">^23:90^", "began serving inferred", "<^23:90^", "answered may-end inferred",
	 ".", "idle", "<^23:19^", "idle", "<^23:90^", "not-alternating unpaired"}},

	{"unknown", {"<greeting", "idle", ">\x80\1", "began serving inferred", ">GET / HTTP/1.1\r\n\r\n", "serving inferred",
	 "<a", "answered may-end inferred", ">~5", "ended-earlier began serving inferred",
	 "<~5", "answered may-end inferred", ".", "idle", "<a", "not-alternating unpaired"}},
	{"unknown_like_a_method", {">hi", "began serving", "<ho", "answered may-end inferred"}},
	{"unknown_like_a_startup", {">{:}", "unsure", "<{:}", "began answered may-end inferred",
	 ">{:}", "ended-earlier began serving inferred"}},
	{"unknown_like_a_record", {">\x17\3", "unsure", "<a", "began answered may-end inferred"}},
};

/* The text, and its shape. */
static const char *const paths[][2] = {
	{"/api/v2/user-profiles/getItem/index.html", "/api/v2/user-profiles/getItem/index.html"},
	{"/healthz/.well-known//recommendations/", "/healthz/.well-known//recommendations/"},
	{"/a/550e8400-e29b-41d4-a716-446655440000/b", "/a/:id/b"},
	{"/hunter2/v123/v2x/deadbeef/SECRET/aXbYcZ/xkqjwzv", "/:id/:id/:id/:id/:id/:id/:id"},
	{"/ann@example.com/a%20b/k=v/caf\xc3\xa9", "/:id/:id/:id/:id"},
	{"/abababababababab/correct-horse-battery-staple", "/:id/:id"},
	{"/cart;jsessionid=secret", "/cart"},
	{"/a#secret", "/a"},
	{"/a?`900`", "/a"},
	{"/`900`/b", "/:id/b"},
	{"/a/b/c/d/e/f/g/h/i/j/k/l/secret/n", "/a/b/c/d/e/f/g/h/i/j/k/l/..."},
	{"http://ann:secret@host:80/a/1", "/a/:id"},
	{"https://secret?secret", "/"},
	{"*", "*"},
#define LONG "/abundant-banana-catalog"
#define TEN(text) text text text text text text text text text text
	{TEN(LONG) "/secretsecret1", TEN(LONG) "/..."},
};

static const char *const statement_shapes[][2] = {
	{"SELECT abalance FROM pgbench_accounts WHERE aid = 4711;", "SELECT abalance FROM pgbench_accounts WHERE aid = ?;"},
	{" select\n\t'it''s', E'a\\'secret', e'\\\\', B'01', x'1F', N'a', U&'\\0041', 'a'\n'b', 'a\\b'  ",
	 "select ?, ?, ?, ?, ?, ?, ?, ?, ?"},
	{"SELECT $$'secret$$, $a$ $$ $b$ $a $secret$a$, $1, a$b, u&1", "SELECT ?, ?, ?, a$b, u&?"},
	{"SELECT 1.5e-3, .5, -7, 0x1F, 1_000, a-1, a - 1, t1.c2, (-.5)/2", "SELECT ?, ?, ?, ?, ?, a-?, a - ?, t1.c2, (?)/?"},
	{"SELECT true, NULL, a IS NOT NULL, b IS FALSE, DATE '2020-01-01'::text", "SELECT ?, ?, a IS NOT NULL, b IS FALSE, DATE ?::text"},
	{"/* secret /* it's **/ */SELECT/*/ secret*/a -- secret'\n, '--', \"it's--\"\"\" --", "SELECT a , ?, \"it's--\"\"\""},
	{"SELECT f(1, 2) FROM a WHERE b IN (1, 'x', NULL) AND c IN ($1::uuid,$2::uuid) AND d = ANY(ARRAY[1,2])",
	 "SELECT f(?, ?) FROM a WHERE b IN (?) AND c IN (?::uuid) AND d = ANY(ARRAY[?])"},
	{"SELECT 1 WHERE (a, b) IN ((1, 2), (3, 4)) AND (a, b) IN (SELECT c, d)", "SELECT ? WHERE (a, b) IN ((?, ?)) AND (a, b) IN (SELECT c, d)"},
	{"INSERT INTO a VALUES (1, now()), " TEN(TEN("(2, f(3)), ")) "(4, 5) RETURNING b, c", "INSERT INTO a VALUES (?, now()) RETURNING b, c"},
	{"INSERT INTO a VALUES (1),(2); VALUES (3), (4)", "INSERT INTO a VALUES (?); VALUES (?)"},
	{"SET app.key = secret; SET b TO \"secret\"; UPDATE a SET b = c", "SET app.key = ?; SET b TO ?; UPDATE a SET b = c"},
	{"SAVEPOINT \"s140234_x1\"; CLOSE c_9f86d081", "SAVEPOINT \"s?\"; CLOSE c_?"},
	{"SELECT 'secret", "SELECT ?"},
	{"SELECT $secret", "SELECT ?"},
	{"SELECT 'a\\' secret', 'secret'", "SELECT ?..."},
	{"SELECT E'\x95\\', 'secret'", "SELECT ?..."},
	{"SELECT 'O'secret'", "SELECT ?..."},
	{"SELECT '`9000`', 2", "SELECT ?..."},
	{"SELECT " TEN("abcdefgh, abcdefghijkl, ") "abcd\xc3\xa9, 'secret'", "SELECT " TEN("abcdefgh, abcdefghijkl, ") "abcd..."},
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */
/* clang-format on */

static struct protocol_test_bpf *bpf;

static __u32 feed_in_bpf(struct protocol_state *state, struct protocol_scratch *scratch)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	bpf->bss->fed_state = *state;
	bpf->bss->fed_scratch = *scratch;
	assert_int_equal(bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.run_feed), &run), 0);
	*state = bpf->bss->fed_state;
	*scratch = bpf->bss->fed_scratch;
	return run.retval;
}

static const char *put_record(char **to, const char *text)
{
	char *end;
	const long type = strtol(text, &end, 10);
	const long size = strtol(end + 1, &end, 10);

	*to = mempcpy(*to, (char[]){type, 3, 3, size >> 8, size}, 5);
	memset(*to, 'x', size);
	end += *end == ':';
	for (char *content = *to; *end != '^'; end++)
		*content++ = *end == '|' ? 0 : *end;
	*to += size;
	return end;
}

static size_t expand(char *bytes, const char *text)
{
	char *to = bytes;
	char *length = NULL;

	for (; *text; text++) {
		if (*text == '`') {
			const long count = strtol(text + 1, (char **)&text, 10);

			to = (char *)memset(to, count ? 'x' : 0, count ?: 1) + (count ?: 1);
		} else if (*text == '^') {
			text = put_record(&to, text + 1);
		} else if (*text == '{') {
			if (*++text != ':')
				*to++ = *text++;
			length = to;
			to += 4;
		} else if (*text == '}' && length) {
			memcpy(length, &(__u32){__builtin_bswap32(to - length)}, 4);
			length = NULL;
		} else {
			*to++ = *text == '|' && length ? 0 : *text;
		}
	}
	return to - bytes;
}

static void describe(FILE *out, const struct conversation *conversation, __u32 events)
{
	static const char *const PHASES[] = {"idle",	    "unsure",  "receiving", "serving",
					     "until-close", "may-end", "unpaired"};
	static const char *const REASONS[] = {"",
					      "http2",
					      "upgrade",
					      "event-stream",
					      "subscription",
					      "replication",
					      "no-replies",
					      "not-alternating"};
	const struct protocol_state *state = &conversation->state;
	const struct shape *shape = &conversation->scratch.shape;

	fputs(events & PROTOCOL_ENDED_EARLIER ? "ended-earlier " : "", out);
	fputs(events & PROTOCOL_BEGAN ? "began " : "", out);
	if (events & PROTOCOL_SHAPED) {
		fprintf(out, "[%s] ", shape->text);
		assert_int_equal(strlen(shape->text), shape->size);
		for (size_t i = shape->size; i < sizeof(shape->text); i++)
			assert_int_equal(shape->text[i], 0);
	}
	fputs(events & PROTOCOL_ANSWERED ? "answered " : "", out);
	fputs(events & PROTOCOL_ENDED ? "ended " : "", out);
	if (events & PROTOCOL_CANNOT_PAIR)
		fprintf(out, "%s ", REASONS[state->unpaired]);
	if (events & PROTOCOL_ANSWERED && state->status)
		fprintf(out, "%d ", state->status);
	fputs(PHASES[state->phase], out);
	fputs(protocol_in_window(state) && state->inferred ? " inferred" : "", out);
}

/* Returns the size of the longest line. */
static size_t converse(const struct dialogue *dialogue, feed_function *feed, struct cutting cutting)
{
	static char bytes[16384];
	struct conversation conversation;
	size_t longest = 0;

	conversation_start(&conversation);
	for (const char *const *line = dialogue->lines; *line; line += 2) {
		const char *text = *line + 1;
		const size_t size =
			*text == '~' ? strtoul(text + 1, NULL, 10) : expand(bytes, text);
		char outcome[512];
		FILE *out = fmemopen(outcome, sizeof(outcome), "w");

		if (**line == '.')
			protocol_fell_quiet(&conversation.state);
		describe(out, &conversation,
			 conversation_feed(&conversation, feed, **line == '<',
					   *text == '~' ? NULL : bytes, size, cutting));
		fclose(out);
		if (strcmp(outcome, line[1]))
			fail_msg("%s, cut at %zu and each %zu%s:\n%s\ngave  %s\nnot   %s",
				 dialogue->name, cutting.first, cutting.later,
				 cutting.as_vectors ? " in vectors" : "", *line, outcome, line[1]);
		longest = size > longest ? size : longest;
	}
	return longest;
}

static void converse_in_every_way(const struct dialogue *dialogue, feed_function *feed)
{
	const size_t longest = converse(dialogue, feed, (struct cutting){0});
	const size_t last_cut = at_most(longest, feed == feed_in_bpf ? 3 : 1000);

	/* These are recognised only by a whole read or send. */
	if (!strncmp(dialogue->name, "uncut_", strlen("uncut_")))
		return;
	for (size_t size = 1; size <= last_cut; size++)
		for (int as_vectors = 0; as_vectors < 2; as_vectors++) {
			converse(dialogue, feed, (struct cutting){size, 0, as_vectors});
			if (size < 10)
				converse(dialogue, feed, (struct cutting){size, size, as_vectors});
		}
}

static void converse_all(feed_function *feed)
{
	for (size_t i = 0; i < ARRAY_SIZE(dialogues); i++)
		converse_in_every_way(&dialogues[i], feed);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		auto_free char *request = xasprintf(GET("%s"), paths[i][0]);
		auto_free char *outcome = xasprintf("began [GET %s] serving", paths[i][1]);

		converse_in_every_way(&(struct dialogue){"path", {request, outcome}}, feed);
	}
	for (size_t i = 0; i < ARRAY_SIZE(statement_shapes); i++) {
		auto_free char *request = xasprintf(">{Q:%s|}", statement_shapes[i][0]);
		auto_free char *outcome = xasprintf("began [%s] serving", statement_shapes[i][1]);

		converse_in_every_way(&(struct dialogue){"statement", {STARTED, request, outcome}},
				      feed);
	}
}

static void conversations_cut_anywhere(void **state)
{
	(void)state;
	converse_all(pg_protocol_feed);
}

static void conversations_in_bpf(void **state)
{
	(void)state;
	if (geteuid())
		skip();
	bpf = protocol_test_bpf__open_and_load();
	assert_non_null(bpf);
	converse_all(feed_in_bpf);
	protocol_test_bpf__destroy(bpf);
}

static void every_verb_is_found(void **state)
{
	struct verb verb = {0};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(REDIS_COMMANDS); i++) {
		memcpy(verb.text, REDIS_COMMANDS[i], VERB_SIZE);
		assert_true(pg_is_redis_command(&verb));
	}
	for (size_t i = 0; i < ARRAY_SIZE(HTTP_METHODS); i++) {
		memcpy(verb.text, HTTP_METHODS[i], VERB_SIZE);
		assert_true(pg_is_http_method(&verb));
	}
}

static void only_labels_that_are_sql_are_shaped(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(statement_shapes); i++) {
		const char *expected = statement_shapes[i][1];
		auto_free char *shape = sql_shape_of(statement_shapes[i][0]);
		auto_free char *again = sql_shape_of(expected);

		if (!strchr(statement_shapes[i][0], '`'))
			assert_string_equal(shape, expected);
		assert_string_equal(again, expected);
	}
	assert_null(sql_shape_of("DELETE /items/7"));
	assert_null(sql_shape_of("update 7"));
	assert_null(sql_shape_of(""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(conversations_cut_anywhere),
		cmocka_unit_test(conversations_in_bpf),
		cmocka_unit_test(every_verb_is_found),
		cmocka_unit_test(only_labels_that_are_sql_are_shaped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
