/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The native entry points. */
#include "platform/native.h"

#include "pipeline.h"
#include "tap/native.h"

void fulmar_process_frame(struct native_env *env)
{
	process_frame(env, env->config, &env_scratch(env)->job);
	if (unlikely(is_sampled(env->now, env->sample_period)))
		keep_sample(env, &env_scratch(env)->job);
}

void fulmar_process_datagram(struct native_env *env, const struct tuple *tuple)
{
	process_datagram(env, env->config, tuple, &env_scratch(env)->job);
	if (unlikely(is_sampled(env->now, env->sample_period)))
		keep_sample(env, &env_scratch(env)->job);
}

bool fulmar_admit(struct native_env *env, u8 slot, u16 len, enum traffic_class class, enum traffic_type type)
{
	const struct link *link = &env->config->links[slot];
	struct link_counters *counters = env_counters(env, slot);

	if (!admit(env, link, env->now, len + link->overhead, class)) {
		counters->refused++;
		return false;
	}
	count_sent(counters, type, len, class == CLASS_PRIORITY);
	return true;
}

u32 fulmar_ingress_index(const struct config *config, const struct tuple *tuple)
{
	return ingress_index(config, tuple);
}

u32 fulmar_host_bucket(const struct config *config, const struct address *address)
{
	return host_bucket(config, address);
}

bool fulmar_hardware_aes(void)
{
	return aes_hardware_present();
}

bool fulmar_vector_aes(void)
{
	return aes_vector_present();
}

bool fulmar_hardware_sha(void)
{
	return sha_hardware_present();
}

void fulmar_expand_key(struct aes_key *key, const struct block *raw)
{
	const struct native_env env = { .hardware_aes = aes_hardware_present() };
	struct block unused = { 0 };

	__builtin_memcpy(key->word, raw, sizeof(*raw));
	aes_expand_and_mac(&env, key, &unused);
}

/* The CMAC of one full block is AES of the block xor a subkey (RFC 4493), which round 0 can add for free. */
void fulmar_expand_hop_key(struct aes_key *key, const struct block *raw)
{
	const struct native_env env = { .hardware_aes = aes_hardware_present() };
	struct block zero = { 0 };
	const u8 *encrypted = (const u8 *)&zero;
	u8 *first_round_key = (u8 *)key->word;

	fulmar_expand_key(key, raw);
	aes_encrypt(&env, key, &zero);
	for (int i = 0; i < 16; i++)
		first_round_key[i] ^= encrypted[i] << 1 ^ (i < 15 ? encrypted[i + 1] >> 7 : (encrypted[0] >> 7) * 0x87);
}

#define REASON_NAME(constant, name) [REASON_##constant] = #name,

const char *fulmar_reason_name(u32 reason)
{
	static const char *const names[REASON_COUNT] = { REASONS(REASON_NAME) };

	return reason < REASON_COUNT ? names[reason] : NULL;
}

#define OUTCOME_NAME(constant, name) [WITNESS_##constant] = #name,

const char *fulmar_witness_outcome_name(u32 outcome)
{
	static const char *const names[WITNESS_OUTCOME_COUNT] = { WITNESS_OUTCOMES(OUTCOME_NAME) };

	return outcome < WITNESS_OUTCOME_COUNT ? names[outcome] : NULL;
}
