/* Password hashes, and the patterns of permissions. */
#include <criterion/criterion.h>

#include "control/meta/password.h"
#include "control/meta/topic_permission.h"

#define SHA256 wh_text("SHA256")

static bool matches(const char *text, const char *name)
{
	char problem[WH_PATTERN_ERROR_BYTES];
	struct wh_pattern *pattern = wh_pattern_compile(NULL, wh_text(text), problem);

	cr_assert_not_null(pattern, "%s", problem);

	bool found = wh_pattern_match_within(pattern, wh_text(name), &(uint32_t){ UINT32_MAX }) ==
		     WH_MATCH;

	wh_pattern_free(pattern);
	return found;
}

/* The example in RabbitMQ's guide to passwords. */
Test(password, hashes_as_rabbitmq_does)
{
	struct wh_bytes known = wh_text("kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR");
	uint8_t hash[WH_PASSWORD_HASH_BYTES];

	cr_assert(wh_bytes_equal(wh_password_hash(SHA256, 0x908dc60a, wh_text("test12"), hash),
				 known));
	cr_assert(wh_password_matches(SHA256, known, wh_text("test12")));
	cr_assert_not(wh_password_matches(SHA256, known, wh_text("test13")));
	cr_assert_not(wh_password_matches(wh_text("SHA512"), known, wh_text("test12")));
}

Test(password, an_empty_or_broken_hash_matches_nothing)
{
	struct wh_bytes broken = wh_text("kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2PO!");

	cr_assert(wh_password_hash_is_valid(SHA256, wh_text("")));
	cr_assert_not(wh_password_matches(SHA256, wh_text(""), wh_text("")));
	cr_assert_not(wh_password_hash_is_valid(SHA256, broken));
	cr_assert_not(wh_password_matches(SHA256, broken, wh_text("test12")));
}

Test(pattern, matches_anywhere_unless_anchored)
{
	cr_assert(matches("or", "work"));
	cr_assert_not(matches("^or", "work"));
}

Test(pattern, catastrophic_backtracking_counts_as_no_match)
{
	cr_assert(matches("^(a|aa)+$|b", "aaaab"));
	cr_assert_not(matches("^(a|aa)+$|b",
			      "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab"));
}

Test(pattern, running_out_of_steps_differs_from_no_match)
{
	char problem[WH_PATTERN_ERROR_BYTES];
	struct wh_pattern *pattern = wh_pattern_compile(NULL, wh_text("^a+$"), problem);

	cr_assert_eq(wh_pattern_match_within(pattern, wh_text("aa"), &(uint32_t){ 99 }), WH_MATCH);
	cr_assert_eq(wh_pattern_match_within(pattern, wh_text("ab"), &(uint32_t){ 99 }),
		     WH_NO_MATCH);
	cr_assert_eq(wh_pattern_match_within(pattern, wh_text("aa"), &(uint32_t){ 1 }),
		     WH_MATCH_UNDECIDED);
	wh_pattern_free(pattern);
}

static bool topic_matches(const char *text, const char *user, const char *key)
{
	char problem[WH_PATTERN_ERROR_BYTES];
	uint8_t buffer[WH_SHORTSTR_MAX];
	struct wh_writer table = wh_writer_of(buffer, sizeof(buffer));

	wh_write_string(wh_entry(&table, "user"), wh_text(user));
	wh_write_string(wh_entry(&table, "write"), wh_text(text));

	struct wh_pattern *pattern =
		wh_topic_pattern_compile(NULL, wh_written(&table), WH_WRITE, problem);

	cr_assert_not_null(pattern, "%s", problem);

	bool found = wh_pattern_match_within(pattern, wh_text(key), &(uint32_t){ UINT32_MAX }) ==
		     WH_MATCH;

	wh_pattern_free(pattern);
	return found;
}

Test(topic_pattern, a_substituted_name_is_always_literal)
{
	cr_assert(topic_matches("^{username}$", "j\xc3\xb6.*", "j\xc3\xb6.*"));
	cr_assert_not(topic_matches("^{username}$", "a.*", "abc"));
	cr_assert_not(topic_matches("^[{username}]$", "a-z", "m"));
	cr_assert_not(topic_matches("^a{{username}}$", "2", "aa"));
}
