/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What every BPF object stands on: helpers and table AES. platform/cpu.h is its twin. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "tables.h"

/* The kernel allows unaligned access, but clang would split it into bytes if it were told. */
typedef u16 __attribute__((may_alias)) packet_u16;
typedef u32 __attribute__((may_alias)) packet_u32;
typedef u64 __attribute__((may_alias)) packet_u64;

/* Hides what the compiler knows about a value, so that it keeps the shape the verifier needs. */
#define OPAQUE(value)	__asm__ volatile("" : "+r"(value))
#define OPAQUE32(value) __asm__ volatile("" : "+w"(value))

/*
 * Makes the compiler read memory afresh. The verifier tracks each value held in a register or spill
 * slot along every branch, but not what is in memory, so this lets it merge the branches behind.
 */
#define FORGET() __asm__ volatile("" ::: "memory")

/*
 * A function that the verifier checks once, apart from its callers. It must return a scalar and
 * check its pointers; weak, or clang would change its signature.
 */
#define GLOBAL __attribute__((weak, noinline))

/* Adds the base to the offset in place. Left to itself, clang copies the base first, for every table lookup. */
INLINE const u8 *table_entry(const void *base, u64 offset)
{
	const u8 *entry;

	__asm__("%0 += %2" : "=&r"(entry) : "0"(offset), "r"(base));
	return entry;
}

/*
 * A word in both halves of a register. It must come from a 32-bit load or operation, which clears the upper half.
 * Left to itself, clang clears that again, with up to three instructions.
 */
INLINE u64 word_twice(u32 word)
{
	u64 twice;

	__asm__ volatile("%0 = %1; %0 <<= 32; %0 |= %1" : "=&r"(twice) : "r"(word));
	return twice;
}

#include "crypto/aes_portable.h"

typedef struct xdp_md env_t;

#define ARRAY(kind, value_type, count, flags)   \
	__uint(type, BPF_MAP_TYPE_##kind);      \
	__uint(key_size, sizeof(u32));          \
	__uint(value_size, sizeof(value_type)); \
	__uint(max_entries, count);             \
	__uint(map_flags, flags)

INLINE void *lookup(void *map, u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

/* The first buffer of the frame. A jumbo frame goes on in others, which only frame_read reaches. */
#define frame_start(env) ((u8 *)(long)(env)->data)
#define frame_end(env)	 ((u8 *)(long)(env)->data_end)
#define frame_len(env)	 ((u32)bpf_xdp_get_buff_len(env))

INLINE bool frame_read(env_t *env, u32 offset, void *to, u32 len)
{
	return bpf_xdp_load_bytes(env, offset, to, len) == 0;
}

INLINE bool frame_write(env_t *env, u32 offset, void *from, u32 len)
{
	return bpf_xdp_store_bytes(env, offset, from, len) == 0;
}

/* Copies up to MAX_PACKET_LEN bytes into scratch. */
INLINE bool frame_read_packet(env_t *env, u32 offset, u8 *to, u64 len)
{
	u64 last = len - 1; /* Linux 6.1 learns from one upper bound that the length is not zero */

	OPAQUE(last);
	if (last >= MAX_PACKET_LEN)
		return false;
	OPAQUE(last);
	return frame_read(env, offset, to, last + 1);
}

/* These two void every pointer into the frame. */
INLINE bool frame_move_start(env_t *env, int delta)
{
	return bpf_xdp_adjust_head(env, delta) == 0;
}

INLINE bool frame_trim(env_t *env, u32 excess)
{
	return !excess || bpf_xdp_adjust_tail(env, -(int)excess) == 0;
}

/* The one's complement sum of the first `len` bytes in scratch, rounded up to a multiple of four. */
INLINE u32 scratch_sum(u8 *in, u32 len)
{
	const u32 most = 512; /* what Linux 6.1's helper takes at once */
	u32 sum = 0;

	for (u32 offset = 0; offset < MAX_PACKET_LEN; offset += most) {
		u64 chunk;

		OPAQUE(len); /* or clang merges the two bounds, and Linux 6.1 loses the constant one */
		if (offset >= len)
			break;
		chunk = (len - offset + 3) & ~3U;
		OPAQUE(chunk);
		if (chunk > most)
			chunk = most;
		sum = bpf_csum_diff(NULL, 0, (__be32 *)(in + offset), chunk, sum);
	}
	return sum;
}

GLOBAL int aes_table_encrypt(const struct aes_key *key, struct block *block, int whole)
{
	if (key && block)
		aes_portable_encrypt((struct aes_key *)key, block, whole, false);
	return 0;
}

GLOBAL int aes_table_expand_and_mac(struct aes_key *key, struct block *block)
{
	if (key && block)
		aes_portable_encrypt(key, block, false, true);
	return 0;
}

GLOBAL int aes_table_expand_and_encrypt(struct aes_key *key, struct block *block)
{
	if (key && block)
		aes_portable_encrypt(key, block, true, true);
	return 0;
}

#define aes_expand_and_encrypt(env, key, block) aes_table_expand_and_encrypt(key, block)
#define aes_encrypt(env, key, block)		aes_table_encrypt(key, block, true)
#define aes_mac(env, key, block)		aes_table_encrypt(key, block, false)
#define aes_expand_and_mac(env, key, block)	aes_table_expand_and_mac(key, block)
