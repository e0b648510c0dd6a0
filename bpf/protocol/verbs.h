/*
 * The first word of a request. Only a word from these tables becomes a shape: any other could be a
 * password that was typed in the wrong place.
 */
#pragma once

#include "reader.h"
#include "shape.h"

/* Both are in the order of strcmp(). */
/* clang-format off */
static const char HTTP_METHODS[][VERB_SIZE] __attribute__((aligned(8))) = {
	"CONNECT", "COPY", "DELETE", "GET", "HEAD", "LOCK", "MKCOL", "MOVE", "OPTIONS", "PATCH",
	"POST", "PROPFIND", "PROPPATCH", "PURGE", "PUT", "QUERY", "REPORT", "SEARCH", "TRACE",
	"UNLOCK",
};

static const char REDIS_COMMANDS[][VERB_SIZE] __attribute__((aligned(8))) = {
	"ACL", "APPEND", "ASKING", "AUTH", "BF.ADD", "BF.EXISTS", "BGREWRITEAOF", "BGSAVE",
	"BITCOUNT", "BITFIELD", "BITFIELD_RO", "BITOP", "BITPOS", "BLMOVE", "BLMPOP", "BLPOP",
	"BRPOP", "BRPOPLPUSH", "BZMPOP", "BZPOPMAX", "BZPOPMIN", "CLIENT", "CLUSTER", "COMMAND",
	"CONFIG", "COPY", "DBSIZE", "DEBUG", "DECR", "DECRBY", "DEL", "DISCARD", "DUMP", "ECHO",
	"EVAL", "EVALSHA", "EVALSHA_RO", "EVAL_RO", "EXEC", "EXISTS", "EXPIRE", "EXPIREAT",
	"EXPIRETIME", "FAILOVER", "FCALL", "FCALL_RO", "FLUSHALL", "FLUSHDB", "FT.AGGREGATE",
	"FT.SEARCH", "FUNCTION", "GEOADD", "GEODIST", "GEOHASH", "GEOPOS", "GEORADIUS",
	"GEORADIUSBYMEMBER", "GEORADIUSBYMEMBER_RO", "GEORADIUS_RO", "GEOSEARCH", "GEOSEARCHSTORE",
	"GET", "GETBIT", "GETDEL", "GETEX", "GETRANGE", "GETSET", "HDEL", "HELLO", "HEXISTS",
	"HEXPIRE", "HEXPIREAT", "HEXPIRETIME", "HGET", "HGETALL", "HGETDEL", "HGETEX", "HINCRBY",
	"HINCRBYFLOAT", "HKEYS", "HLEN", "HMGET", "HMSET", "HPERSIST", "HPEXPIRE", "HPEXPIREAT",
	"HPEXPIRETIME", "HPTTL", "HRANDFIELD", "HSCAN", "HSET", "HSETEX", "HSETNX", "HSTRLEN",
	"HTTL", "HVALS", "INCR", "INCRBY", "INCRBYFLOAT", "INFO", "JSON.DEL", "JSON.GET",
	"JSON.MGET", "JSON.SET", "KEYS", "LASTSAVE", "LATENCY", "LCS", "LINDEX", "LINSERT", "LLEN",
	"LMOVE", "LMPOP", "LOLWUT", "LPOP", "LPOS", "LPUSH", "LPUSHX", "LRANGE", "LREM", "LSET",
	"LTRIM", "MEMORY", "MGET", "MIGRATE", "MODULE", "MONITOR", "MOVE", "MSET", "MSETNX",
	"MULTI", "OBJECT", "PERSIST", "PEXPIRE", "PEXPIREAT", "PEXPIRETIME", "PFADD", "PFCOUNT",
	"PFDEBUG", "PFMERGE", "PFSELFTEST", "PING", "PSETEX", "PSUBSCRIBE", "PSYNC", "PTTL",
	"PUBLISH", "PUBSUB", "PUNSUBSCRIBE", "QUIT", "RANDOMKEY", "READONLY", "READWRITE",
	"RENAME", "RENAMENX", "REPLCONF", "REPLICAOF", "RESET", "RESTORE", "ROLE", "RPOP",
	"RPOPLPUSH", "RPUSH", "RPUSHX", "SADD", "SAVE", "SCAN", "SCARD", "SCRIPT", "SDIFF",
	"SDIFFSTORE", "SELECT", "SENTINEL", "SET", "SETBIT", "SETEX", "SETNX", "SETRANGE",
	"SHUTDOWN", "SINTER", "SINTERCARD", "SINTERSTORE", "SISMEMBER", "SLAVEOF", "SLOWLOG",
	"SMEMBERS", "SMISMEMBER", "SMOVE", "SORT", "SORT_RO", "SPOP", "SPUBLISH", "SRANDMEMBER",
	"SREM", "SSCAN", "SSUBSCRIBE", "STRLEN", "SUBSCRIBE", "SUBSTR", "SUNION", "SUNIONSTORE",
	"SUNSUBSCRIBE", "SWAPDB", "SYNC", "TIME", "TOUCH", "TS.ADD", "TS.RANGE", "TTL", "TYPE",
	"UNLINK", "UNSUBSCRIBE", "UNWATCH", "WAIT", "WAITAOF", "WATCH", "XACK", "XADD",
	"XAUTOCLAIM", "XCLAIM", "XDEL", "XGROUP", "XINFO", "XLEN", "XPENDING", "XRANGE", "XREAD",
	"XREADGROUP", "XREVRANGE", "XSETID", "XTRIM", "ZADD", "ZCARD", "ZCOUNT", "ZDIFF",
	"ZDIFFSTORE", "ZINCRBY", "ZINTER", "ZINTERCARD", "ZINTERSTORE", "ZLEXCOUNT", "ZMPOP",
	"ZMSCORE", "ZPOPMAX", "ZPOPMIN", "ZRANDMEMBER", "ZRANGE", "ZRANGEBYLEX", "ZRANGEBYSCORE",
	"ZRANGESTORE", "ZRANK", "ZREM", "ZREMRANGEBYLEX", "ZREMRANGEBYRANK", "ZREMRANGEBYSCORE",
	"ZREVRANGE", "ZREVRANGEBYLEX", "ZREVRANGEBYSCORE", "ZREVRANK", "ZSCAN", "ZSCORE", "ZUNION",
	"ZUNIONSTORE",
};
/* clang-format on */

#define VERB_IS(verb, name) ((verb)->words[0] == WORD(name) && (verb)->words[1] == WORD_AT(name, 8))

INLINE void verb_clear(struct verb *verb)
{
	*verb = (struct verb){};
}

/* Takes letters, up to LIMIT of them. Returns true once something else is next. */
INLINE bool verb_read(struct verb *verb, struct protocol_scratch *scratch, __u64 limit)
{
	const __u64 word = peek_word(scratch);
	const __u64 letters = mark_range(word | EACH_BYTE(0x20), 'a', 'z');
	const __u64 marks = letters | mark_byte(word, '_') | mark_byte(word, '.');
	const __u32 there = at_most(bytes_in_chunk(scratch), 8);
	const __u32 count = at_most(at_most(before_mark(mark_others(marks)), there),
				    at_most(limit, VERB_SIZE - 1 - verb->size));

	store_word(verb->text + at_most(bounded(verb->size, 32), VERB_SIZE),
		   first_bytes(word & ~(letters >> 2), count));
	verb->size += count;
	scratch->at += count;
	return count < there;
}

#define VERB_IS_IN(verb, table) verb_is_in(verb, table, sizeof(table) / VERB_SIZE)
#define VERBS_ALIKE 4 /* at most, in their first eight letters */

/*
 * The search has no branches, so that the verifier has one path to walk. The compiler must not
 * see the arithmetic: it would put in a mask, at which the verifier forks, or an OR, whose bounds
 * Linux 6.1 forgets.
 */
INLINE bool verb_is_in(const struct verb *verb, const char (*table)[VERB_SIZE], __u64 count)
{
	const __u64 key = __builtin_bswap64(verb->words[0]);
	__u64 first = 0;

	for (__u64 left = count - VERBS_ALIKE + 1; left > 1; left -= left / 2) {
		const __u64 middle = __builtin_bswap64(load_word(table[first + left / 2 - 1]));
		__u64 move = (middle - key) >> 63;

		hide_value(move);
		move *= left / 2;
		hide_value(move);
		first += move;
	}
	for (int i = 0; i < VERBS_ALIKE; i++) {
		const char *entry = table[first + i];

		if (!((load_word(entry) ^ verb->words[0]) |
		      (load_word(entry + 8) ^ verb->words[1]) |
		      (load_word(entry + 16) ^ verb->words[2])))
			return true;
	}
	return false;
}

VERIFIED_ONCE bool pg_is_redis_command(const struct verb *verb)
{
	return verb && VERB_IS_IN(verb, REDIS_COMMANDS);
}

VERIFIED_ONCE bool pg_is_http_method(const struct verb *verb)
{
	return verb && VERB_IS_IN(verb, HTTP_METHODS);
}

INLINE void draft_verb(struct protocol_state *state)
{
	for (int i = 0; i < VERB_SIZE / 8; i++)
		store_word(state->draft.text + 8 * i, state->verb.words[i]);
	state->draft.size = state->verb.size;
	state->draft.is_cut = false;
}
