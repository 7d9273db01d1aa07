#include "control/meta/pattern.h"

#include <stdio.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* PCRE2's match limit starts again at each position in the name, so callouts count the total. A
 * longer pattern gets more steps, since each of its alternatives is tried at each position. */
#define STEPS_BASE 20000
#define STEPS_PER_PATTERN_BYTE 32

/* One step can scan the whole name, so against a shared limit it counts more for a long name. */
#define NAME_BYTES_PER_WEIGHT 16

#define MATCH_HEAP_KIB 1024

struct wh_pattern {
	struct wh_heap *heap;
	pcre2_general_context *memory;
	pcre2_code *code;
	size_t references;
	uint32_t steps_max;
	bool covers_all;
};

static void *allocate(size_t bytes, void *heap)
{
	return heap != NULL ? wh_heap_try_alloc(heap, bytes) : malloc(bytes);
}

static void release(void *memory, void *heap)
{
	if (heap != NULL)
		wh_heap_free(heap, memory);
	else
		free(memory);
}

static void compile(struct wh_pattern *pattern, struct wh_bytes text, char *problem)
{
	pcre2_compile_context *context = pcre2_compile_context_create(pattern->memory);
	PCRE2_UCHAR reason[WH_PATTERN_ERROR_BYTES - 32];
	size_t offset;
	int error;

	pattern->code = pcre2_compile(text.size > 0 ? text.data : (PCRE2_SPTR) "", text.size,
				      PCRE2_AUTO_CALLOUT, &error, &offset, context);
	pcre2_compile_context_free(context);
	pattern->steps_max = (uint32_t)(STEPS_BASE + STEPS_PER_PATTERN_BYTE * text.size);
	if (pattern->code != NULL)
		return;
	pcre2_get_error_message(error, reason, sizeof(reason));
	snprintf(problem, WH_PATTERN_ERROR_BYTES, "%s at byte %u", reason, (unsigned)offset);
}

struct wh_pattern *wh_pattern_compile(struct wh_heap *heap, struct wh_bytes text,
				      char problem[WH_PATTERN_ERROR_BYTES])
{
	if (text.size > WH_PATTERN_BYTES_MAX) {
		snprintf(problem, WH_PATTERN_ERROR_BYTES, "it is longer than %d bytes",
			 WH_PATTERN_BYTES_MAX);
		return NULL;
	}

	struct wh_pattern *pattern = allocate(sizeof(*pattern), heap);

	snprintf(problem, WH_PATTERN_ERROR_BYTES, "there is no memory for it");
	if (pattern == NULL)
		return NULL;
	*pattern =
		(struct wh_pattern){ heap, pcre2_general_context_create(allocate, release, heap) };
	pattern->references = 1;
	pattern->covers_all = text.size == 0 || wh_bytes_equal(text, wh_text(".*"));
	if (pattern->memory != NULL)
		compile(pattern, text, problem);
	if (pattern->code != NULL)
		return pattern;
	wh_pattern_free(pattern);
	return NULL;
}

static int count_step(pcre2_callout_block *block, void *steps_left)
{
	(void)block;
	return --*(uint32_t *)steps_left == 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

enum wh_match wh_pattern_match_within(const struct wh_pattern *pattern, struct wh_bytes name,
				      uint32_t *steps_left)
{
	uint32_t weight = 1 + (uint32_t)name.size / NAME_BYTES_PER_WEIGHT;

	if (wh_pattern_covers_all(pattern))
		return WH_MATCH;
	if (pattern == NULL || *steps_left < weight)
		return WH_MATCH_UNDECIDED;

	/* These use malloc, since the pattern's heap may be another thread's. */
	pcre2_match_context *context = pcre2_match_context_create(NULL);
	pcre2_match_data *data = pcre2_match_data_create(1, NULL);
	uint32_t granted = WH_MIN(pattern->steps_max, *steps_left / weight), unused = granted;
	int outcome = PCRE2_ERROR_NOMEMORY;

	if (context != NULL && data != NULL) {
		pcre2_set_match_limit(context, pattern->steps_max);
		pcre2_set_heap_limit(context, MATCH_HEAP_KIB);
		pcre2_set_callout(context, count_step, &unused);
		outcome = pcre2_match(pattern->code, name.size > 0 ? name.data : (PCRE2_SPTR) "",
				      name.size, 0, 0, data, context);
	}
	pcre2_match_data_free(data);
	pcre2_match_context_free(context);
	*steps_left -= (granted - unused) * weight;
	if (outcome >= 0)
		return WH_MATCH;
	return outcome == PCRE2_ERROR_NOMATCH ? WH_NO_MATCH : WH_MATCH_UNDECIDED;
}

static void run(struct wh_work *work)
{
	struct wh_pattern_work *matching = WH_CONTAINER_OF(work, struct wh_pattern_work, work);

	matching->result = wh_pattern_match_within(
		matching->pattern, wh_name_bytes(&matching->name), &matching->steps_left);
}

void wh_pattern_work_init(struct wh_pattern_work *matching, struct wh_pattern *pattern,
			  struct wh_bytes name, uint32_t steps)
{
	*matching = (struct wh_pattern_work){ .work.run = run,
					      .pattern = wh_pattern_hold(pattern),
					      .name = wh_name_of(name),
					      .steps_left = steps,
					      .result = WH_MATCH_UNDECIDED };
}

bool wh_pattern_covers_all(const struct wh_pattern *pattern)
{
	return pattern != NULL && pattern->covers_all;
}

struct wh_pattern *wh_pattern_hold(struct wh_pattern *pattern)
{
	if (pattern != NULL)
		pattern->references++;
	return pattern;
}

void wh_pattern_free(struct wh_pattern *pattern)
{
	if (pattern == NULL || --pattern->references > 0)
		return;
	pcre2_code_free(pattern->code);
	pcre2_general_context_free(pattern->memory);
	release(pattern, pattern->heap);
}
