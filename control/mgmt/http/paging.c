#include "control/mgmt/http/paging.h"

#define PCRE2_CODE_UNIT_WIDTH 8

#include <ctype.h>
#include <pcre2.h>
#include <stdlib.h>
#include <time.h>

#define PAGE_SIZE_DEFAULT 100
#define PAGE_SIZE_MAX 500
#define PATTERN_BYTES_MAX 1024

/* Two limits for one name at one starting point, and then the CPU time for all names together. */
#define MATCH_STEPS_MAX 20000
#define MATCH_HEAP_KIB 1024
#define MATCHING_US_MAX WH_SECOND_US
#define MATCHES_PER_CLOCK_READ 16

/* Owner: its paging. */
struct wh_http_regex {
	pcre2_code *code;
	pcre2_match_context *limits;
	pcre2_match_data *match;
	uint64_t deadline_us, matches;
};

static uint64_t thread_time_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * WH_SECOND_US + (uint64_t)time.tv_nsec / 1000;
}

static bool compile(struct wh_http_request *request, struct wh_http_paging *paging)
{
	struct wh_http_regex *regex = paging->regex = calloc(1, sizeof(*regex));
	PCRE2_UCHAR message[128];
	size_t offset;
	int error;

	if (regex == NULL)
		return wh_http_unavailable(request);
	regex->code = pcre2_compile(paging->name.data, paging->name.size, PCRE2_CASELESS, &error,
				    &offset, NULL);
	if (regex->code == NULL) {
		pcre2_get_error_message(error, message, sizeof(message));
		return wh_http_bad_request(request, "'name' is not a regular expression: %s",
					   (char *)message);
	}
	regex->limits = pcre2_match_context_create(NULL);
	regex->match = pcre2_match_data_create(1, NULL);
	if (regex->limits == NULL || regex->match == NULL)
		return wh_http_unavailable(request);
	pcre2_set_match_limit(regex->limits, MATCH_STEPS_MAX);
	pcre2_set_heap_limit(regex->limits, MATCH_HEAP_KIB);
	regex->deadline_us = thread_time_us() + MATCHING_US_MAX;
	return true;
}

/* An absent parameter leaves the default. */
static bool read_number(struct wh_bytes text, uint64_t *number)
{
	return text.data == NULL || wh_http_parse_number(text, number);
}

bool wh_http_paging_read(struct wh_http_request *request, struct wh_http_paging *paging)
{
	struct wh_bytes page = wh_http_query(request, "page");

	*paging = (struct wh_http_paging){ .size = PAGE_SIZE_DEFAULT };
	if (page.data == NULL)
		return true;
	if (!read_number(page, &paging->page) ||
	    !read_number(wh_http_query(request, "page_size"), &paging->size))
		return wh_http_bad_request(request, "Pagination parameters are invalid");
	if (paging->page == 0 || paging->size == 0 || paging->size > PAGE_SIZE_MAX)
		return wh_http_fail_named(request, MHD_HTTP_BAD_REQUEST,
					  "invalid_pagination_parameters",
					  "pages count from 1, and have from 1 to 500 items");
	paging->name = wh_http_query(request, "name");
	if (paging->name.size > PATTERN_BYTES_MAX)
		return wh_http_bad_request(request, "'name' has more than %d bytes",
					   PATTERN_BYTES_MAX);
	return paging->name.size == 0 || !wh_http_query_is_true(request, "use_regex") ||
	       compile(request, paging);
}

void wh_http_paging_free(struct wh_http_paging *paging)
{
	if (paging->regex == NULL)
		return;
	pcre2_code_free(paging->regex->code);
	pcre2_match_context_free(paging->regex->limits);
	pcre2_match_data_free(paging->regex->match);
	free(paging->regex);
}

static bool contains_in_any_case(struct wh_bytes text, struct wh_bytes part)
{
	for (size_t start = 0; start + part.size <= text.size; start++) {
		size_t at = 0;

		while (at < part.size && tolower(text.data[start + at]) == tolower(part.data[at]))
			at++;
		if (at == part.size)
			return true;
	}
	return false;
}

bool wh_http_paging_match(struct wh_http_request *request, struct wh_http_paging *paging,
			  struct wh_bytes name, bool *matches)
{
	struct wh_http_regex *regex = paging->regex;

	if (regex == NULL) {
		*matches = contains_in_any_case(name, paging->name);
		return true;
	}

	int found =
		pcre2_match(regex->code, name.data, name.size, 0, 0, regex->match, regex->limits);
	bool is_late = ++regex->matches % MATCHES_PER_CLOCK_READ == 0 &&
		       thread_time_us() > regex->deadline_us;

	*matches = found >= 0;
	return (!is_late && (found >= 0 || found == PCRE2_ERROR_NOMATCH)) ||
	       wh_http_bad_request(request,
				   "the regular expression in 'name' takes too long to match");
}
