/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Which service, destination or rule a packet falls under. XDP and tc both ask. */
#pragma once

#include "ip.h"
#include "piskes/tables.h"

INLINE bool serves_address(const struct service *service, const struct address *address)
{
	return !(((address->word[0] & service->mask.word[0]) ^ service->network.word[0]) |
		 ((address->word[1] & service->mask.word[1]) ^ service->network.word[1]) |
		 (service->ipv6 ^ !is_ipv4(address)));
}

/* The slot of the service on a port (in network order) with the longest prefix, or GUARD_NO_SERVICE. */
GLOBAL u32 find_service(const struct guard_config *config, const struct address *address, u32 port)
{
	u32 slot;

	if (!config || !address)
		return GUARD_NO_SERVICE;
	slot = config->ports[port & 0xffff];
	for (u32 tried = 0; tried < GUARD_SLOTS && slot != GUARD_NO_SERVICE; tried++) {
		const struct service *service = &config->services[slot % GUARD_SLOTS];

		if (likely(serves_address(service, address)))
			return slot;
		slot = service->next;
	}
	return GUARD_NO_SERVICE;
}

INLINE const struct rule *find_in_trie(env_t *env, enum trie trie, u32 scope, const struct address *address)
{
	struct trie_key key = { 8 * (sizeof(key) - sizeof(key.bits)), scope, *address };
	const struct rule *rule = env_longest_match(env, trie, &key);

	return rule && rule->action != RULE_ABSENT ? rule : NULL;
}

/* The signer's entry for a server. One that names the port (in network order) wins over one for any port. */
INLINE const struct rule *find_destination(env_t *env, const struct address *server, u16 port)
{
	const struct rule *rule = find_in_trie(env, TRIE_RULES, SCOPE_DESTINATION | (u32)port << 8, server);

	return rule ? rule : find_in_trie(env, TRIE_RULES, SCOPE_DESTINATION, server);
}

INLINE void count_guarded(env_t *env, u32 slot, u32 reason)
{
	struct guard_counters *counters = env_guard_counters(env, slot % GUARD_SLOTS);

	if (likely(counters))
		counters->reasons[reason % GUARD_REASON_SLOTS]++;
}
