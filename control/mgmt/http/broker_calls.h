/* Handlers' calls to the broker. If one returns false or NULL, it has set an error response. */
#pragma once

#include "control/mgmt/client.h"
#include "control/mgmt/http/request.h"

/* These build and return a command of control/command/commands.def. If memory runs out, the RPC
 * refuses the command later. A value whose `data` is NULL is omitted. */
json_t *wh_http_command(const char *name);
json_t *wh_http_with(json_t *command, const char *parameter, struct wh_bytes value);
json_t *wh_http_columns(json_t *command, const char *names_and_spaces);
json_t *wh_http_column_list(json_t *command, const char *const *names);

/* These borrow the value, and omit it if it is absent or null. Tags may be a string with commas. */
json_t *wh_http_with_json(json_t *command, const char *parameter, json_t *value);
json_t *wh_http_with_tags(json_t *command, const json_t *document);

static inline json_t *wh_http_named_command(const char *command, struct wh_bytes name)
{
	return wh_http_with(wh_http_command(command), "name", name);
}

/* A command with the request's virtual host, if it has one. */
static inline json_t *wh_http_vhost_command(const struct wh_http_request *request, const char *name)
{
	return wh_http_with(wh_http_command(name), "vhost", request->vhost);
}

/* Returns the broker's status as a new object. */
json_t *wh_http_status(struct wh_http_request *request);

/* From here on, each takes ownership of the command. After a success, the caller frees `result`. */
bool wh_http_call(struct wh_http_request *request, json_t *command, struct wh_result *result);

/* Returns a new object whose keys are the values in the listing's first column. */
json_t *wh_http_key_set(struct wh_http_request *request, json_t *command);

/* Runs a command that changes something, and sets the status to 201 or 204. */
bool wh_http_change(struct wh_http_request *request, json_t *command);

/* Runs a deletion that succeeds even if the object is gone. Success leaves the status unchanged. */
bool wh_http_remove(struct wh_http_request *request, json_t *command);

/* Returns whether a listing with a "name" column has a row. It never sets an error response. */
bool wh_http_exists(struct wh_http_request *request, json_t *command);

/* These answer 404 if the listing has no row. `column` may be any of its columns. */
bool wh_http_find_by(struct wh_http_request *request, json_t *command, const char *column);

static inline bool wh_http_find(struct wh_http_request *request, json_t *command)
{
	return wh_http_find_by(request, command, "name");
}

static inline bool wh_http_find_user(struct wh_http_request *request, struct wh_bytes name)
{
	return wh_http_find_by(request, wh_http_named_command("list_users", name), "user");
}

/* Opens an AMQP client in the request's virtual host, with its user's permissions. */
struct wh_mgmt_client *wh_http_open_client(struct wh_http_request *request);
bool wh_http_fail_as_channel(struct wh_http_request *request, const struct wh_error *error);

/* Sends one AMQP method, and answers with `status` if it succeeds. A method without arguments gets
 * the "arguments" of the request's body. */
bool wh_http_send(struct wh_http_request *request, struct wh_method method, unsigned status);

/* URLs call the default exchange amq.default, since its real name is empty. */
static inline struct wh_bytes wh_http_exchange_name(struct wh_bytes segment)
{
	return wh_bytes_equal(segment, wh_text("amq.default")) ? wh_text("") : segment;
}
