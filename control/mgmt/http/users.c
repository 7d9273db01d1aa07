#include "control/mgmt/http/body.h"
#include "control/mgmt/http/calls.h"
#include "control/mgmt/http/handlers.h"
#include "control/mgmt/http/listing.h"
#include "control/mgmt/json.h"

static const struct wh_http_kind users = {
	.command = "list_users",
	.fields = (const struct wh_http_field[]){ { "name", { "user" } },
						  { "password_hash" },
						  { "hashing_algorithm" },
						  { "tags" },
						  { "limits" },
						  { 0 } },
	.order = { "user" },
	.name = "user",
};

static json_t *about_user(const char *command, struct wh_bytes name)
{
	return wh_http_with(wh_http_command(command), "name", name);
}

void wh_http_whoami(struct wh_http_request *request)
{
	struct wh_buffer *out = &request->out;

	wh_emit_open(out, '{');
	wh_emit_text(wh_emit_key(out, "name"), wh_text(request->user.name));
	wh_emit_json(wh_emit_key(out, "tags"), request->user.tags);
	wh_emit_boolean(wh_emit_key(out, "is_internal_user"), true);
	wh_emit_close(out, '}');
}

void wh_http_list_users(struct wh_http_request *request)
{
	wh_http_list(request, &(struct wh_http_listing){ &users });
}

void wh_http_show_user(struct wh_http_request *request)
{
	wh_http_list(request, &(struct wh_http_listing){
				      &users, .parameters = { { "name", request->segments[2] } },
				      .is_single = true });
}

static bool is_not_in_set(const struct wh_http_cell *cell)
{
	struct wh_bytes name = cell->values[0].bytes;

	return json_object_getn(cell->context, (const char *)name.data, name.size) == NULL;
}

void wh_http_list_users_without_permissions(struct wh_http_request *request)
{
	json_t *permitted =
		wh_http_set(request, wh_http_columns(wh_http_command("list_permissions"), "user"));

	if (permitted != NULL)
		wh_http_list(request, &(struct wh_http_listing){ &users, .filter = { "user" },
								 .keeps = is_not_in_set,
								 .context = permitted });
	json_decref(permitted);
}

/* As in RabbitMQ, a body with neither a password nor a hash takes the password away. */
void wh_http_put_user(struct wh_http_request *request)
{
	struct wh_bytes password = wh_text(""), hash = wh_text(""), algorithm = wh_text("");

	if (json_object_get(request->document, "tags") == NULL) {
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST, "tags_not_present");
		return;
	}
	if (!wh_http_read_text(request, "password", &password) ||
	    !wh_http_read_text(request, "password_hash", &hash) ||
	    !wh_http_read_text(request, "hashing_algorithm", &algorithm))
		return;
	if (password.size > 0 && hash.size > 0) {
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST,
			     "give 'password' or 'password_hash', and not both");
		return;
	}

	json_t *command = about_user("put_user", request->segments[2]);

	if (password.size > 0)
		wh_http_with(command, "password", password);
	else
		wh_http_with(command, "password_hash", hash);
	if (hash.size > 0 && algorithm.size > 0)
		wh_http_with(command, "hashing_algorithm", algorithm);
	wh_http_change(request, wh_http_with_tags(command, request->document));
}

void wh_http_delete_user(struct wh_http_request *request)
{
	wh_http_change(request, about_user("delete_user", request->segments[2]));
}

void wh_http_delete_users(struct wh_http_request *request)
{
	const json_t *names = json_object_get(request->document, "users");
	bool going = json_is_array(names);

	for (size_t at = 0; at < json_array_size(names); at++)
		going &= json_is_string(json_array_get(names, at));
	if (!going) {
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST, "'users' must be an array of names");
		return;
	}
	request->status = MHD_HTTP_NO_CONTENT;
	for (size_t at = 0; going && at < json_array_size(names); at++)
		going = wh_http_remove(
			request,
			about_user("delete_user", wh_json_bytes(json_array_get(names, at))));
}
