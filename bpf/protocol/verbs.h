/*
 * The first word of a request. Only a word from these tables becomes a shape: any other could be a
 * password that was typed in the wrong place.
 */
#pragma once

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

#define VERB_COUNT(table) (sizeof(table) / VERB_SIZE)
#define VERB_IS(verb, name) ((verb)->words[0] == WORD(name) && (verb)->words[1] == WORD_AT(name, 8))

INLINE void verb_clear(struct verb *verb)
{
	*verb = (struct verb){};
}

/* Returns false if BYTE cannot be part of a verb. */
INLINE bool verb_add(struct verb *verb, __u8 byte)
{
	if (verb->size >= VERB_SIZE - 1 || !(is_letter(byte) || byte == '_' || byte == '.'))
		return false;
	verb->text[bounded(verb->size++, sizeof(verb->text))] = byte >= 'a' ? byte - 0x20 : byte;
	return true;
}

/* Returns 1 if VERB comes after the table's entry, 0 if it is that entry, and else -1. */
VERIFIED_ONCE int pg_verb_compare(const struct verb *verb, bool is_redis, __u64 index)
{
	const char *entry;

	if (!verb)
		return -1;
	if (is_redis && index < VERB_COUNT(REDIS_COMMANDS))
		entry = REDIS_COMMANDS[index];
	else if (!is_redis && index < VERB_COUNT(HTTP_METHODS))
		entry = HTTP_METHODS[index];
	else
		return -1;
	for (int i = 0; i < VERB_SIZE / 8; i++) {
		const __u64 word = load_word(entry + 8 * i);

		if (verb->words[i] != word)
			return __builtin_bswap64(verb->words[i]) > __builtin_bswap64(word) ? 1 : -1;
	}
	return 0;
}

/* A binary search, without branches so that the verifier has one path to walk. */
INLINE bool verb_is_known(const struct verb *verb, bool is_redis)
{
	__u64 index = 0;

	_Static_assert(VERB_COUNT(REDIS_COMMANDS) <= 512 && VERB_COUNT(HTTP_METHODS) <= 32, "");
	for (__u32 step = is_redis ? 256 : 16; step; step /= 2) {
		__u32 is_before = pg_verb_compare(verb, is_redis, index + step) >> 31;

		hide_value(is_before);
		index += step & ~is_before;
	}
	return !pg_verb_compare(verb, is_redis, index);
}

INLINE void draft_verb(struct protocol_state *state)
{
	for (int i = 0; i < VERB_SIZE / 8; i++)
		store_word(state->draft.text + 8 * i, state->verb.words[i]);
	state->draft.size = state->verb.size;
	state->draft.is_cut = false;
}
