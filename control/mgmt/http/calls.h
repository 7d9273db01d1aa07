/* What handlers ask of the broker. A function that returns false or NULL has failed the request. */
#pragma once

#include "control/mgmt/client.h"
#include "control/mgmt/http/request.h"

/* These build a command of control/command/commands.def, and return it. One that there was no
 * memory for is refused by the desk. A value whose `data` is NULL is left out. */
json_t *wh_http_command(const char *name);
json_t *wh_http_with(json_t *command, const char *parameter, struct wh_bytes value);
json_t *wh_http_columns(json_t *command, const char *names_and_spaces);
json_t *wh_http_column_list(json_t *command, const char *const *names, size_t count);

/* These borrow, and leave out what is absent or null. Tags may be one string with commas. */
json_t *wh_http_with_json(json_t *command, const char *parameter, json_t *value);
json_t *wh_http_with_tags(json_t *command, const json_t *document);

/* A command with the request's virtual host, if it has one. */
static inline json_t *wh_http_vhost_command(const struct wh_http_request *request, const char *name)
{
	return wh_http_with(wh_http_command(name), "vhost", request->vhost);
}

/* The caller owns it. */
json_t *wh_http_status(struct wh_http_request *request);

/* Each of these takes the command. The caller frees a result that was good. */
bool wh_http_call(struct wh_http_request *request, json_t *command, struct wh_result *result);

/* An object whose keys are the values of the listing's first column. The caller owns it. */
json_t *wh_http_set(struct wh_http_request *request, json_t *command);

/* Answers 201 or 204. */
bool wh_http_change(struct wh_http_request *request, json_t *command);

/* For what may have gone already. It leaves the status as it is. */
bool wh_http_remove(struct wh_http_request *request, json_t *command);

/* Whether a listing of things with names has a row. It does not fail the request. */
bool wh_http_exists(struct wh_http_request *request, json_t *command);

/* These do. The column is any that the listing has. */
bool wh_http_find_by(struct wh_http_request *request, json_t *command, const char *column);

static inline bool wh_http_find(struct wh_http_request *request, json_t *command)
{
	return wh_http_find_by(request, command, "name");
}

static inline bool wh_http_find_user(struct wh_http_request *request, struct wh_bytes name)
{
	return wh_http_find_by(request, wh_http_with(wh_http_command("list_users"), "name", name),
			       "user");
}

/* In the request's virtual host, and with its user's permissions. */
struct wh_client *wh_http_open_client(struct wh_http_request *request);
bool wh_http_fail_as_channel(struct wh_http_request *request, const struct wh_error *error);

/* Sends one method, with the body's "arguments" if there is a body and the method has none, and
 * answers with `status`. */
bool wh_http_send(struct wh_http_request *request, struct wh_method method, unsigned status);

/* URLs call the nameless exchange amq.default. */
static inline struct wh_bytes wh_http_exchange_name(struct wh_bytes segment)
{
	return wh_bytes_equal(segment, wh_text("amq.default")) ? wh_text("") : segment;
}
