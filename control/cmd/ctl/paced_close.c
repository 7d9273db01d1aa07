#include "control/cmd/ctl/paced_close.h"

#include <err.h>
#include <poll.h>
#include <sysexits.h>

#include "control/cmd/ctl/call.h"
#include "control/meta/arguments.h"
#include "control/mgmt/format.h"

#define DELAY_MAX_MS 3600000

/* Takes ownership of the request. The caller frees the answer. */
static bool call(const char *socket_path, const struct wh_ctl_options *options, json_t *request,
		 struct wh_ctl_answer *answer)
{
	bool is_answered =
		wh_ctl_rpc(socket_path, request, wh_text(""), options->timeout_s, answer);

	json_decref(request);
	return is_answered;
}

/* Returns the exit status. A connection that has ended by itself is no failure. */
static int close_one(const char *socket_path, const struct wh_ctl_options *options, const char *pid,
		     uint64_t *closed)
{
	json_t *request = json_pack("{ss s[so]}", "command", "close_connection", "arguments", pid,
				    wh_json_text(wh_text(options->arguments[0])));
	struct wh_ctl_answer answer;
	int status = EX_OK;

	if (!call(socket_path, options, request, &answer))
		status = EX_UNAVAILABLE;
	else if (json_object_get(answer.fields, "error") == NULL)
		++*closed;
	else if (!wh_bytes_start_with(wh_json_get_bytes(answer.fields, "error"),
				      wh_text("there is no connection")))
		status = wh_ctl_print(answer.fields, &options->format);
	wh_ctl_answer_free(&answer);
	return status;
}

int wh_ctl_close_paced(const char *socket_path, const struct wh_ctl_options *options)
{
	uint64_t delay_ms =
		wh_ctl_expect_number("--per-connection-delay", options->delay_ms, 0, DELAY_MAX_MS);
	uint64_t limit = wh_ctl_expect_number("--limit", options->limit ?: "0", 0, INT32_MAX);
	uint64_t closed = 0;
	struct wh_ctl_answer listing;
	int status = EX_OK;

	if (options->argument_count != 1)
		errx(EX_USAGE, "close_all_connections takes a reason");

	json_t *vhost = options->global ? NULL : wh_json_text(wh_text(options->vhost ?: "/"));
	json_t *request = json_pack("{ss s[ss] so*}", "command", "list_connections", "arguments",
				    "pid", "state", "vhost", vhost);

	if (!call(socket_path, options, request, &listing))
		status = EX_UNAVAILABLE;
	else if (listing.rows.size == 0)
		status = wh_ctl_print(listing.fields, &options->format);
	for (struct wh_bytes left = listing.rows, item = { 0 };
	     status == EX_OK && (limit == 0 || closed < limit) &&
	     wh_json_scan_next(&listing.scanner, &left, &item);) {
		json_t *row = wh_json_scan_parse(&listing.scanner, item);

		if (wh_word_index(wh_json_get_bytes(row, "state"),
				  WH_NAMES("running", "blocked")) >= 0) {
			poll(NULL, 0, closed > 0 ? (int)delay_ms : 0);
			status = close_one(socket_path, options, wh_json_get_str(row, "pid"),
					   &closed);
		}
		json_decref(row);
	}
	wh_ctl_answer_free(&listing);
	if (status != EX_OK)
		return status;
	return wh_ctl_print_message(wh_json_format("Closed %lld connections", (json_int_t)closed),
				    &options->format);
}
