#include "dataplane/net/checksum.h"

#ifdef __x86_64__
#include <immintrin.h>

#define STRIDE_BYTES (2 * sizeof(__m256i))

/* Each 32-bit lane adds up its words whole, overflowing, and their high halves apart. The sum of
 * the low halves is what is left of the first when the second is taken out. */
__attribute__((target("avx2"))) static uint16_t sum_avx2(struct wh_bytes bytes)
{
	__m256i whole = _mm256_setzero_si256(), high = whole;

	if (bytes.size < STRIDE_BYTES)
		return wh_sum_portable(bytes);
	for (; bytes.size >= STRIDE_BYTES; bytes = wh_bytes_from(bytes, STRIDE_BYTES)) {
		__m256i a = _mm256_loadu_si256((const void *)bytes.data);
		__m256i b = _mm256_loadu_si256((const void *)(bytes.data + sizeof(a)));

		whole = _mm256_add_epi32(whole, _mm256_add_epi32(a, b));
		high = _mm256_add_epi32(
			high, _mm256_add_epi32(_mm256_srli_epi32(a, 16), _mm256_srli_epi32(b, 16)));
	}

	__m256i low = _mm256_sub_epi32(whole, _mm256_slli_epi32(high, 16));
	__m256i eight = _mm256_add_epi32(low, high);
	__m128i four =
		_mm_add_epi32(_mm256_castsi256_si128(eight), _mm256_extracti128_si256(eight, 1));
	uint64_t two = (uint64_t)_mm_cvtsi128_si64(four) + (uint64_t)_mm_extract_epi64(four, 1);

	return wh_sum_fold((uint64_t)be16toh(wh_sum_fold(two)) + wh_sum_portable(bytes));
}
#endif

wh_sum_fn *wh_sum_choose(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2"))
		return sum_avx2;
#endif
	return wh_sum_portable;
}
