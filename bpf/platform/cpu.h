/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What every native build stands on: plain memory and hardware AES. platform/bpf.h is its twin.
 * The includer has defined env_t.
 */
#pragma once

#include "tables.h"

typedef u16 __attribute__((may_alias, aligned(1))) packet_u16;
typedef u32 __attribute__((may_alias, aligned(1))) packet_u32;
typedef u64 __attribute__((may_alias, aligned(1))) packet_u64;

/* No verifier to please. */
#define OPAQUE(value)	((void)0)
#define OPAQUE32(value) ((void)0)
#define FORGET()	((void)0)
#define GLOBAL		static

#define table_entry(base, offset) ((const u8 *)(base) + (offset))
#define word_twice(word)	  ((u64)(word) * 0x100000001ULL)

#include "crypto/aes_portable.h"

#ifdef __x86_64__
#include "crypto/aes_x86.h"
#else
#define aes_hardware_present()	    false
#define aes_vector_present()	    false
#define aes_hardware_encrypt	    aes_table_encrypt
#define aes_hardware_expand_and_mac aes_table_expand_and_mac
#endif

#define frame_start(env) ((env)->data)
#define frame_end(env)	 ((env)->data + (env)->len)
#define frame_len(env)	 ((env)->len)

INLINE bool frame_read(env_t *env, u32 offset, void *to, u32 len)
{
	if (offset + len > env->len)
		return false;
	/* NOLINTNEXTLINE(clang-analyzer-unix.cstring.NullArg): it takes a failed bounds check for a NULL frame */
	__builtin_memcpy(to, env->data + offset, len);
	return true;
}

INLINE bool frame_write(env_t *env, u32 offset, const void *from, u32 len)
{
	if (offset + len > env->len)
		return false;
	__builtin_memcpy(env->data + offset, from, len);
	return true;
}

INLINE bool frame_read_packet(env_t *env, u32 offset, u8 *to, u64 len)
{
	return len <= MAX_PACKET_LEN && frame_read(env, offset, to, len);
}

INLINE bool frame_move_start(env_t *env, int delta)
{
	env->data += delta;
	env->len -= delta;
	return true;
}

INLINE bool frame_trim(env_t *env, u32 excess)
{
	env->len -= excess;
	return true;
}

INLINE u64 scratch_sum(const u8 *in, u32 len)
{
	u64 sum = 0;

	for (u32 offset = 0; offset < len; offset += sizeof(u32))
		sum += *(const packet_u32 *)(in + offset);
	return sum;
}

static __attribute__((noinline)) void aes_table_encrypt(const struct aes_key *key, struct block *block)
{
	aes_portable_encrypt((struct aes_key *)key, block, true, false);
}

static __attribute__((noinline)) void aes_table_expand_and_mac(struct aes_key *key, struct block *block)
{
	aes_portable_encrypt(key, block, true, true);
}

#define aes_encrypt(env, key, block) \
	(likely((env)->hardware_aes) ? aes_hardware_encrypt(key, block) : aes_table_encrypt(key, block))
#define aes_mac aes_encrypt
#define aes_expand_and_mac(env, key, block) \
	(likely((env)->hardware_aes) ? aes_hardware_expand_and_mac(key, block) : aes_table_expand_and_mac(key, block))

/* Here it gives the whole block. */
#define aes_expand_and_encrypt aes_expand_and_mac
