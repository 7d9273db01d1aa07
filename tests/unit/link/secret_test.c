/* The cluster's secret, as people save it and get it wrong. */
#include "tests/unit/link/fixture.h"

TestSuite(link_secret, .init = start_two_nodes, .fini = stop_nodes);

static void refuses(struct wh_bytes secret, const char *why)
{
	static struct node node;

	cr_assert_not(node_try_start(&node, "127.0.0.1", secret));
	cr_assert_not_null(strstr(node.error, why), "%s", node.error);
}

Test(link_secret, copies_that_were_saved_differently_agree)
{
	const char *copies[] = { SECRET "\n", SECRET "\r\n", SECRET " \t\n\n",
				 "\xef\xbb\xbf" SECRET "\r\n" };

	for (unsigned at = 0; at < WH_COUNT_OF(copies); at++)
		await_open(dial(a, node_start(wh_text(copies[at]))->address));
	await_open(dial(node_start(wh_text(SECRET "\n" SECRET "\n")),
			node_start(wh_text(SECRET "\r\n" SECRET "\r\n"))->address));
}

Test(link_secret, a_wrong_secret_is_named_on_both_sides)
{
	/* A zero byte does not end a secret. */
	struct node *other = node_start(wh_bytes_of(SECRET "\0x", sizeof(SECRET) + 1));

	await_end(dial(other, b->address), WH_LINK_BROKEN, "different cluster secrets");
	await_log("cluster link from 127.0.0.1:");
	await_log("different cluster secrets");
	cr_assert_null(b->ops->accept(b->links));
}

Test(link_secret, a_file_that_cannot_be_a_secret_is_refused_with_the_reason)
{
	static const uint8_t large[WH_MIB];
	uint8_t utf16[80] = { 0xff, 0xfe };

	for (size_t at = 2; at < sizeof(utf16); at += 2)
		utf16[at] = 'x';
	refuses(wh_text(""), "has 0 bytes, and needs at least 32");
	refuses(wh_text("\xef\xbb\xbf"
			"0123456789abcdef0123456789abcde\r\n"),
		"has 31 bytes");
	refuses(wh_bytes_of(utf16, sizeof(utf16)), "UTF-16");
	refuses(wh_bytes_of(large, sizeof(large)), "is it the right file");
}

Test(link_secret, a_file_that_cannot_be_read_is_named)
{
	struct wh_links_settings settings = { .listen = a->address, .secret_file = "/nonexistent" };
	char error[256];

	cr_assert_null(wh_links_start(&settings, error, sizeof(error)));
	cr_assert_str_eq(error,
			 "cannot read the cluster secret /nonexistent: No such file or directory");
}

Test(link_secret, random_bytes_may_end_like_a_line)
{
	uint8_t secret[WH_LINK_SECRET_BYTES_MIN];

	memset(secret, 0x9c, sizeof(secret));
	secret[sizeof(secret) - 1] = '\n';
	await_open(dial(node_start(wh_bytes_of(secret, sizeof(secret))),
			node_start(wh_bytes_of(secret, sizeof(secret)))->address));
	refuses(wh_bytes_of(secret + 1, sizeof(secret) - 1), "needs at least 32");
}
