/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Integer types, byte order and compiler hints, the same for both builds of the pipeline. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are cut out of little-endian words");

#define INLINE		    static inline __attribute__((always_inline))
#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* Between network and host order, either way. */
#define swap16(value) __builtin_bswap16(value)
#define swap32(value) __builtin_bswap32(value)
#define swap64(value) __builtin_bswap64(value)

#define NS_PER_MS 1000000ULL
#define NS_PER_S  1000000000ULL
