/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Whom a service lets in and how fast, and what unsigned packets get. */
#pragma once

#include "piskes/dns.h"
#include "piskes/match.h"
#include "police/meter.h"

/* Runs a step, and ends the caller with the step's reason if it gave one. */
#define CHECK(call)                                      \
	do {                                             \
		enum guard_reason step_reason = (call);  \
		if (unlikely(step_reason != GUARD_NONE)) \
			return step_reason;              \
		FORGET();                                \
	} while (0)

enum bucket {
	BUCKET_RULE,
	BUCKET_AS,
	BUCKET_PREFIX,
	BUCKET_TRUNCATED,
};

INLINE const struct service *service_of(const struct guard_config *config, const struct guard_scratch *scratch)
{
	return &config->services[scratch->slot % GUARD_SLOTS];
}

INLINE struct address as_address(u32 as)
{
	return (struct address){ { as, 0 } };
}

/* The service's rule in a scope, if it has one for the address. */
INLINE const struct rule *find_rule(env_t *env, const struct guard_config *config, const struct guard_scratch *scratch,
				    enum scope scope, struct address address)
{
	if (likely(!(service_of(config, scratch)->scopes & 1 << scope)))
		return NULL;
	return find_in_trie(env, TRIE_RULES, scope | (u32)scratch->slot << 8, &address);
}

/* The hash is keyed, so nobody can choose whose bucket to share. */
INLINE u64 *bucket_of(u64 *buckets, const struct guard_config *config, const struct guard_scratch *scratch,
		      enum bucket kind, u64 name)
{
	const u64 *key = config->hash_key;
	u64 hash = (u32)name * key[0] + (name >> 32) * key[1] + (kind | (u32)scratch->slot << 8) * key[4];

	return &buckets[hash >> (64 - GUARD_BUCKET_BITS)];
}

INLINE bool within_rate(u64 *cell, const struct rate *rate, u64 now)
{
	return !rate->cost || meter_admit(cell, now, rate->cost, rate->burst);
}

GLOBAL int check_source(env_t *env, const struct guard_config *config, struct guard_scratch *scratch, int verified)
{
	struct guard_meters *meters = env_guard_meters(env);
	const struct rule *rule;
	u64 *buckets;

	if (!config || !scratch || !meters)
		return GUARD_MALFORMED;
	rule = find_rule(env, config, scratch, SCOPE_SOURCE, scratch->datagram.source);
	if (!rule)
		return GUARD_NONE;
	if (rule->action == RULE_BLOCK)
		return GUARD_SOURCE_BLOCKED;
	buckets = verified ? meters->verified : meters->unverified;
	return within_rate(bucket_of(buckets, config, scratch, BUCKET_RULE, rule->id), &rule->rate, scratch->now)
		       ? GUARD_NONE
		       : GUARD_SOURCE_LIMITED;
}

/* An AS that is only claimed can be blocked, but spends no rate. */
GLOBAL int check_as(env_t *env, const struct guard_config *config, struct guard_scratch *scratch, u32 as, int verified)
{
	struct guard_meters *meters = env_guard_meters(env);
	const struct rule *rule;
	struct rate rate;

	if (!config || !scratch || !meters)
		return GUARD_MALFORMED;
	rule = find_rule(env, config, scratch, SCOPE_AS, as_address(as));
	if (rule && rule->action == RULE_BLOCK)
		return GUARD_AS_BLOCKED;
	rate = rule ? rule->rate : service_of(config, scratch)->per_as;
	return !verified || within_rate(bucket_of(meters->verified, config, scratch, BUCKET_AS, as), &rate,
					scratch->now)
		       ? GUARD_NONE
		       : GUARD_AS_LIMITED;
}

/* An address that no ROA covers is anybody's. */
INLINE enum guard_reason check_owner(env_t *env, const struct guard_config *config, const struct address *address,
				     u32 as)
{
	if (!config->has_owners || (as && find_in_trie(env, TRIE_OWNERS, as, address)))
		return GUARD_NONE;
	return find_in_trie(env, TRIE_OWNERS, 0, address) ? GUARD_NOT_OWNER : GUARD_NONE;
}

/* The /24 or the /56, with a bit that tells them apart. */
INLINE u64 source_prefix(const struct datagram *datagram)
{
	return datagram->ipv6 ? datagram->source.word[0] << 8 | 1 : datagram->source.word[1] >> 32 << 40;
}

/*
 * A prefix past its own limit spends none of the service's. One that the service's limit refuses is not
 * charged, so a flood from random sources leaves the buckets empty.
 */
GLOBAL int within_unsigned_limits(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	struct guard_meters *meters = env_guard_meters(env);
	const struct service *service;
	struct meter prefix;

	if (!config || !scratch || !meters)
		return false;
	service = service_of(config, scratch);
	prefix = meter_read(
		bucket_of(meters->unverified, config, scratch, BUCKET_PREFIX, source_prefix(&scratch->datagram)),
		scratch->now);
	if (meter_backlog(prefix) >= service->per_prefix.burst ||
	    !within_rate(meters->services[scratch->slot % GUARD_SLOTS], &service->in_all, scratch->now))
		return false;
	meter_charge(prefix, service->per_prefix.cost);
	return true;
}

/*
 * A truncated reply is as large as its query, so with the full answers under the limit, answering all
 * would amplify. A prefix gets as many again as its limit, and past that one query in two gets one.
 */
GLOBAL int earns_truncated_reply(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	struct guard_meters *meters = env_guard_meters(env);
	u64 *bucket;

	if (!config || !scratch || !meters)
		return false;
	bucket = bucket_of(meters->unverified, config, scratch, BUCKET_TRUNCATED, source_prefix(&scratch->datagram));
	return within_rate(bucket, &service_of(config, scratch)->per_prefix, scratch->now) ||
	       scratch->now * config->hash_key[0] >> 63;
}

GLOBAL int judge_unsigned(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	const struct datagram *datagram;
	const struct service *service;

	if (!config || !scratch)
		return GUARD_MALFORMED;
	datagram = &scratch->datagram;
	service = service_of(config, scratch);
	/* Reassembled, it could end in the option, with an AS that was never checked here. */
	if (service->dns_proxy && datagram->fragment)
		return GUARD_UNSIGNED_DROPPED;
	if (service->dns_proxy && dns_has_option(env, scratch)) {
		/* Spoofed packets can drain a prefix's unverified rate, so only a block applies. */
		const struct rule *rule = find_rule(env, config, scratch, SCOPE_SOURCE, datagram->source);

		if (rule && rule->action == RULE_BLOCK)
			return GUARD_SOURCE_BLOCKED;
		CHECK(check_as(env, config, scratch, scratch->claim.trailer.client_as, false));
		CHECK(check_owner(env, config, &datagram->source, scratch->claim.trailer.client_as));
		return GUARD_DNS_OPTION;
	}
	CHECK(check_source(env, config, scratch, false));
	if (service->unsigned_policy == UNSIGNED_PASS ||
	    find_rule(env, config, scratch, SCOPE_EXEMPT, datagram->source))
		return GUARD_UNSIGNED_PASSED;
	if (service->unsigned_policy == UNSIGNED_DROP)
		return GUARD_UNSIGNED_DROPPED;
	if (within_unsigned_limits(env, config, scratch))
		return GUARD_UNSIGNED_PASSED;
	if (service->dns && !service->report_only && !datagram->fragment &&
	    earns_truncated_reply(env, config, scratch) && dns_truncate(env, scratch))
		return GUARD_TRUNCATED;
	return GUARD_UNSIGNED_LIMITED;
}
