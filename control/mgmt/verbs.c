#include "control/mgmt/verbs.h"

#include <inttypes.h>
#include <sysexits.h>

#include "control/mgmt/account.h"
#include "control/mgmt/emit.h"
#include "control/mgmt/limit_verbs.h"
#include "control/mgmt/outline.h"
#include "control/mgmt/queue_tools/browse.h"
#include "control/mgmt/queue_tools/explain.h"
#include "control/mgmt/queue_tools/move.h"
#include "control/mgmt/wording.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static json_t *explain(struct wh_queue_address queue, const json_t *request,
		       struct wh_result *result)
{
	json_t *explanation = wh_explain(queue, result);

	(void)request;
	return explanation != NULL ? json_pack("{so}", "explanation", explanation) : NULL;
}

static bool protect(json_t *command, const json_t *request, struct wh_result *result)
{
	struct wh_bytes verb = wh_json_bytes(json_object_get(request, "command"));

	(void)result;
	json_object_set_new(command, "protected_from_deletion",
			    json_boolean(wh_bytes_start_with(verb, wh_text("enable"))));
	return true;
}

static const struct verb {
	const char *name, *command;
	const char *const *words; /* the parameters that its arguments stand for */
	size_t optional;          /* the last of those */
	const char *synopsis;
	enum {
		NOTHING,
		COLUMNS,
		TAGS
	} rest;                     /* what further arguments are */
	const char *const *columns; /* of a listing, if none are named */
	bool takes_vhost;
	const char *flag; /* a parameter that is set to true */
	const char *done; /* is followed by the name that it is about */
	/* In place of a command. Its first argument is a queue. NULL if `result` is bad. */
	json_t *(*answer)(struct wh_queue_address queue, const json_t *request,
			  struct wh_result *result);
	/* Finishes the command, from the whole request. False if `result` is bad. */
	bool (*complete)(json_t *command, const json_t *request, struct wh_result *result);
	/* Makes the reply to a listing. NULL if it has made the result a bad one. */
	json_t *(*present)(struct wh_result *result, const json_t *request);
} verbs[] = {
	{ "list_queues", .rest = COLUMNS, WORDS("name", "messages"), true },
	{ "list_connections", .rest = COLUMNS, WORDS("user", "peer_host", "peer_port", "state") },
	{ "list_channels", .rest = COLUMNS,
	  WORDS("pid", "user", "consumer_count", "messages_unacknowledged") },
	{ "list_consumers", .rest = COLUMNS,
	  WORDS("queue_name", "channel_pid", "consumer_tag", "ack_required", "prefetch_count",
		"active", "arguments"),
	  true },
	{ "list_exchanges", .rest = COLUMNS, WORDS("name", "type"), true },
	{ "list_bindings", .rest = COLUMNS,
	  WORDS("source_name", "source_kind", "destination_name", "destination_kind", "routing_key",
		"arguments"),
	  true },
	{ "list_vhosts", .rest = COLUMNS, WORDS("name") },
	{ "list_users", .synopsis = "no arguments", .columns = WORDS("user", "tags") },
	{ "list_permissions", .synopsis = "no arguments",
	  .columns = WORDS("user", "configure", "write", "read"), true },
	{ "list_user_permissions", "list_permissions", WORDS("user"), 0, "the name of a user",
	  .columns = WORDS("vhost", "configure", "write", "read") },
	{ "list_policies", .synopsis = "no arguments",
	  .columns = WORDS("vhost", "name", "pattern", "apply-to", "definition", "priority"),
	  true },
	{ "list_operator_policies", .synopsis = "no arguments",
	  .columns = WORDS("vhost", "name", "pattern", "apply-to", "definition", "priority"),
	  true },
	{ "list_topic_permissions", .synopsis = "no arguments",
	  .columns = WORDS("user", "exchange", "write", "read"), true },
	{ "list_user_topic_permissions", "list_topic_permissions", WORDS("user"), 0,
	  "the name of a user", .columns = WORDS("vhost", "exchange", "write", "read") },
	{ "list_user_limits", "list_users", .synopsis = "no arguments",
	  .columns = WORDS("user", "limits"), .complete = wh_limits_list_users,
	  .present = wh_limits_present },
	{ "list_vhost_limits", "list_vhosts", .synopsis = "no arguments",
	  .columns = WORDS("name", "limits"), true, .complete = wh_limits_list_vhosts,
	  .present = wh_limits_present },
	{ "explain", NULL, WORDS("name"), 0, "the name of a queue", .answer = explain },
	{ "peek", NULL, WORDS("name"), 0, "the name of a queue", .answer = wh_browse_waiting },
	{ "list_unacked", NULL, WORDS("name"), 1, "the name of a queue, or none",
	  .answer = wh_browse_held },
	{ "move_messages", NULL, WORDS("from", "to"), 0, "the names of two queues",
	  .answer = wh_move_messages },
	{ "purge_queue", NULL, WORDS("name"), 0, "the name of a queue", .takes_vhost = true },
	{ "delete_queue", NULL, WORDS("name"), 0, "the name of a queue", .takes_vhost = true },
	{ "close_connection", NULL, WORDS("name", "reason"), 1,
	  "the name or pid of a connection, and optionally a reason", .done = "Closed connection" },
	{ "add_vhost", "put_vhost", WORDS("name"), 0, "a name", .done = "Added vhost" },
	{ "update_vhost_metadata", "put_vhost", WORDS("name"), 0, "a name", .flag = "if_present",
	  "Updated vhost" },
	{ "enable_vhost_protection_from_deletion", "put_vhost", WORDS("name"), 0, "a name",
	  .flag = "if_present", "Protected vhost", .complete = protect },
	{ "disable_vhost_protection_from_deletion", "put_vhost", WORDS("name"), 0, "a name",
	  .flag = "if_present", "Ended the protection of vhost", .complete = protect },
	{ "delete_vhost", NULL, WORDS("name"), 0, "a name", .done = "Deleted vhost" },
	{ "add_user", "put_user", WORDS("name", "password"), 0, "a name and a password",
	  .flag = "if_absent", "Added user" },
	{ "delete_user", NULL, WORDS("name"), 0, "the name of a user", .done = "Deleted user" },
	{ "change_password", "put_user", WORDS("name", "password"), 0, "a name and a password",
	  .flag = "if_present", "Changed the password of" },
	{ "clear_password", "put_user", WORDS("name"), 0, "the name of a user",
	  .flag = "if_present", "Cleared the password of" },
	{ "authenticate_user", "authenticate", WORDS("name", "password"), 0,
	  "a name and a password", .flag = "from_loopback", "Authenticated" },
	{ "set_user_tags", "put_user", WORDS("name"), 0, "a name, and any tags", TAGS,
	  .flag = "if_present", "Set the tags of" },
	{ "set_permissions", "put_permission", WORDS("user", "configure", "write", "read"), 0,
	  "a user, and patterns for configure, write and read", .takes_vhost = true,
	  .done = "Set the permissions of" },
	{ "clear_permissions", "delete_permission", WORDS("user"), 0, "the name of a user",
	  .takes_vhost = true, .done = "Cleared the permissions of" },
	{ "set_policy", "put_policy", WORDS("name", "pattern", "definition"), 0,
	  "a name, a pattern and a JSON object", .takes_vhost = true, .done = "Set policy" },
	{ "clear_policy", "delete_policy", WORDS("name"), 0, "the name of a policy",
	  .takes_vhost = true, .done = "Cleared policy" },
	{ "set_operator_policy", "put_operator_policy", WORDS("name", "pattern", "definition"), 0,
	  "a name, a pattern and a JSON object", .takes_vhost = true,
	  .done = "Set operator policy" },
	{ "clear_operator_policy", "delete_operator_policy", WORDS("name"), 0,
	  "the name of an operator policy", .takes_vhost = true,
	  .done = "Cleared operator policy" },
	{ "set_topic_permissions", "put_topic_permission",
	  WORDS("user", "exchange", "write", "read"), 0,
	  "a user, an exchange, and patterns for write and read", .takes_vhost = true,
	  .done = "Set the topic permissions of" },
	{ "clear_topic_permissions", "delete_topic_permissions", WORDS("user", "exchange"), 1,
	  "the name of a user, and optionally an exchange", .takes_vhost = true,
	  .done = "Cleared the topic permissions of" },
	{ "set_user_limits", "put_user", WORDS("name", "limits"), 0, "a user and a JSON object",
	  .flag = "if_present", "Set the limits of" },
	{ "clear_user_limits", "put_user", WORDS("name", "limit"), 0,
	  "a user, and the name of a limit or all", .flag = "if_present", "Cleared limits of",
	  .complete = wh_limits_clear_users },
	{ "set_vhost_limits", "put_vhost", WORDS("limits"), 0, "a JSON object", .takes_vhost = true,
	  .flag = "if_present", "Set the limits of vhost", .complete = wh_limits_replace_vhosts },
	{ "clear_vhost_limits", "put_vhost", .synopsis = "no arguments", .takes_vhost = true,
	  .flag = "if_present", "Cleared the limits of vhost",
	  .complete = wh_limits_replace_vhosts },
};

/* Where rabbitmqctl exits with another status than 64 for a wrong request and 69 for the rest.
 * The first that fits counts. */
static const struct {
	const char *verb; /* or NULL for any */
	enum wh_outcome outcome;
	int status;
	const char *reason; /* how it starts */
} statuses[] = {
	{ "delete_user", WH_MISSING, EX_OK },
	{ "clear_permissions", WH_MISSING, EX_OK, "there is no permission" },
	{ "clear_topic_permissions", WH_MISSING, EX_OK, "there is no topic permission" },
	{ "list_user_permissions", WH_MISSING, EX_UNAVAILABLE },
	{ "list_user_topic_permissions", WH_MISSING, EX_UNAVAILABLE },
	{ "set_user_limits", WH_MISSING, EX_UNAVAILABLE },
	{ NULL, WH_MISSING, EX_NOUSER, "there is no user" },
	{ "add_user", WH_REFUSED, EX_SOFTWARE },
	{ "authenticate_user", WH_REFUSED, EX_DATAERR },
	{ "delete_vhost", WH_MISSING, EX_DATAERR },
	{ "import_definitions", WH_INVALID, EX_DATAERR },
	{ "set_permissions", WH_INVALID, EX_UNAVAILABLE },
	{ "set_topic_permissions", WH_INVALID, EX_UNAVAILABLE },
	{ "set_policy", WH_INVALID, EX_UNAVAILABLE },
	{ "set_operator_policy", WH_INVALID, EX_UNAVAILABLE },
	{ "set_user_limits", WH_INVALID, EX_UNAVAILABLE },
	{ "set_vhost_limits", WH_INVALID, EX_UNAVAILABLE },
};

static json_t *error_of(json_t *text, bool is_usage)
{
	return json_pack("{so sb}", "error", text, "usage", is_usage);
}

json_t *wh_verbs_refusal(const char *reason, bool is_usage)
{
	return error_of(wh_json_text(wh_text(reason)), is_usage);
}

static json_t *refusal_of(const json_t *request, const struct wh_result *result)
{
	const char *verb = json_string_value(json_object_get(request, "command"));
	json_t *text = wh_json_text(wh_text(result->text));

	for (size_t at = 0; at < WH_COUNT_OF(statuses); at++) {
		const char *only = statuses[at].verb, *reason = statuses[at].reason;

		if (statuses[at].outcome != result->outcome ||
		    (only != NULL && strcmp(only, verb) != 0) ||
		    (reason != NULL &&
		     !wh_bytes_start_with(wh_text(result->text), wh_text(reason))))
			continue;
		return statuses[at].status == EX_OK
			       ? json_pack("{so}", "message", text)
			       : json_pack("{so si}", "error", text, "status", statuses[at].status);
	}
	return error_of(text, result->outcome == WH_INVALID);
}

static size_t count_of(const char *const *words)
{
	size_t count = 0;

	while (words != NULL && words[count] != NULL)
		count++;
	return count;
}

static void add_options(json_t *command, const struct verb *verb, const json_t *request)
{
	static const char *const options[] = { "vhost",     "priority",
					       "apply_to",  "description",
					       "tags",      "if_empty",
					       "if_unused", "default_queue_type" };

	if (verb->takes_vhost)
		json_object_set_new(command, "vhost", json_string("/"));
	for (size_t at = 0; at < WH_COUNT_OF(options); at++)
		json_object_set(command, options[at], json_object_get(request, options[at]));
	if (verb->flag != NULL)
		json_object_set_new(command, verb->flag, json_true());
	if (strcmp(verb->name, "clear_password") == 0)
		json_object_set_new(command, "password_hash", json_string(""));
	if (json_is_true(json_object_get(request, "pre_hashed"))) {
		json_object_set(command, "password_hash", json_object_get(command, "password"));
		json_object_del(command, "password");
	}
}

/* For a parameter that comes as text. Returns whether all is well. */
static bool parse_json(json_t *command, const char *parameter, struct wh_result *result)
{
	const char *text = json_string_value(json_object_get(command, parameter));
	json_error_t error;

	if (text != NULL && !wh_account_borrow(wh_json_measure(wh_text(text)).cost))
		return wh_result_lack_room(result);
	if (text == NULL ||
	    json_object_set_new(command, parameter,
				json_loads(text, JSON_REJECT_DUPLICATES, &error)) == 0)
		return true;
	wh_result_fail(result, WH_INVALID, "the definition is not JSON: %s", error.text);
	return false;
}

static json_t *command_for(const struct verb *verb, const json_t *request)
{
	const json_t *arguments = json_object_get(request, "arguments");
	json_t *command =
		json_pack("{ss}", "command", verb->command != NULL ? verb->command : verb->name);
	json_t *rest = json_array();
	size_t words = count_of(verb->words);

	for (size_t at = 0; at < json_array_size(arguments); at++) {
		if (at < words)
			json_object_set(command, verb->words[at], json_array_get(arguments, at));
		else
			json_array_append(rest, json_array_get(arguments, at));
	}
	for (size_t at = 0; json_array_size(arguments) <= words && at < count_of(verb->columns);
	     at++)
		json_array_append_new(rest, json_string(verb->columns[at]));
	if (verb->rest == TAGS || verb->columns != NULL)
		json_object_set(command, verb->rest == TAGS ? "tags" : "columns", rest);
	json_decref(rest);
	add_options(command, verb, request);
	return command;
}

static json_t *message_for(const struct verb *verb, struct wh_bytes name, uint64_t messages)
{
	if (strcmp(verb->name, "purge_queue") == 0)
		return wh_json_format("Purged %" PRIu64 " messages from queue '%.*s'", messages,
				      WH_BYTES_ARGS(name));
	if (strcmp(verb->name, "delete_queue") == 0)
		return wh_json_format("Deleted queue '%.*s' with %" PRIu64 " ready messages",
				      WH_BYTES_ARGS(name), messages);
	return wh_json_format("%s %.*s", verb->done, WH_BYTES_ARGS(name));
}

/* Narrowed down to a user that is not there, a listing would just be empty. */
static bool finds_listed_user(struct wh_desk *desk, const json_t *command, struct wh_result *result)
{
	json_t *user = json_object_get(command, "user");

	if (user == NULL || json_object_get(command, "columns") == NULL)
		return true;

	struct wh_result users =
		wh_desk_call(desk, json_pack("{ss sO}", "command", "list_users", "name", user));
	bool is_missing = wh_result_is_good(&users) && users.row_count == 0;

	wh_result_free(&users);
	if (is_missing)
		wh_result_fail(result, WH_MISSING, "there is no user '%s'",
			       json_string_value(user));
	return !is_missing;
}

static json_t *answer_about_queue(struct wh_desk *desk, const struct verb *verb,
				  const json_t *request)
{
	json_t *vhost = json_incref(json_object_get(request, "vhost")) ?: json_string("/");
	json_t *name = json_array_get(json_object_get(request, "arguments"), 0);
	struct wh_result result = { WH_DONE };
	json_t *reply =
		verb->answer((struct wh_queue_address){ desk, vhost, name }, request, &result);

	json_decref(vhost);
	return wh_result_is_good(&result) ? reply : refusal_of(request, &result);
}

/* NULL if the result is bad. */
static json_t *answer_of(const struct verb *verb, const json_t *request, const json_t *command,
			 struct wh_result *result)
{
	const json_t *name = json_object_get(command, "name")
				     ?: json_array_get(json_object_get(request, "arguments"), 0);

	if (!wh_result_is_good(result))
		return NULL;
	if (verb->present != NULL)
		return verb->present(result, request);
	return json_pack("{so}", "message",
			 message_for(verb, wh_json_bytes(name), result->messages));
}

static struct wh_verbs_reply run(struct wh_desk *desk, const struct verb *verb,
				 const json_t *request)
{
	size_t given = json_array_size(json_object_get(request, "arguments")),
	       words = count_of(verb->words);

	if (given + verb->optional < words || (given > words && verb->rest == NOTHING))
		return wh_verbs_reply_of(
			error_of(wh_json_format("%s takes %s", verb->name, verb->synopsis), true));
	if (verb->answer != NULL)
		return wh_verbs_reply_of(answer_about_queue(desk, verb, request));

	json_t *command = command_for(verb, request),
	       *columns = json_object_get(command, "columns");
	struct wh_result result = { WH_DONE };
	struct wh_verbs_reply reply = { 0 };

	if (parse_json(command, "definition", &result) && parse_json(command, "limits", &result) &&
	    (verb->complete == NULL || verb->complete(command, request, &result)) &&
	    finds_listed_user(desk, command, &result))
		result = wh_desk_call(desk, json_incref(command));
	if (columns == NULL || verb->present != NULL ||
	    !wh_verbs_reply_table(&reply, columns, &result))
		reply = wh_verbs_reply_of(answer_of(verb, request, command, &result)
						  ?: refusal_of(request, &result));
	json_decref(command);
	wh_result_free(&result);
	return reply;
}

static json_t *show_status(struct wh_desk *desk, const json_t *request)
{
	if (json_array_size(json_object_get(request, "arguments")) > 0)
		return wh_verbs_refusal("status takes no arguments", true);

	json_t *fields = wh_desk_status(desk);

	json_object_update_new(fields, wh_desk_tenants(desk));
	return fields != NULL ? json_pack("{so}", "fields", fields)
			      : wh_verbs_refusal("the broker is stopping", false);
}

static json_t *import_definitions(struct wh_desk *desk, const json_t *request, struct wh_bytes text)
{
	struct wh_import_options options = { json_string_value(json_object_get(request, "vhost")),
					     wh_row_flag(request, "skip_unenforceable") };
	struct wh_result result;
	json_t *warnings = wh_definitions_import(desk, options, text, &result);

	return warnings != NULL ? json_pack("{ss so}", "message", "Imported the definitions",
					    "warnings", warnings)
				: refusal_of(request, &result);
}

static struct wh_verbs_reply export_definitions(struct wh_desk *desk, const json_t *request)
{
	const char *vhost = json_string_value(json_object_get(request, "vhost"));
	struct wh_result result;
	struct wh_verbs_reply reply = { .rest = wh_definitions_export(desk, vhost, &result) };

	if (reply.rest == NULL)
		return wh_verbs_reply_of(refusal_of(request, &result));
	wh_emit_open(&reply.text, '{');
	wh_emit_key(&reply.text, "document");
	return reply;
}

struct wh_verbs_reply wh_verbs_run(struct wh_desk *desk, const json_t *request,
				   struct wh_bytes document)
{
	struct wh_bytes name = wh_json_bytes(json_object_get(request, "command"));

	if (wh_bytes_equal(name, wh_text("import_definitions")))
		return wh_verbs_reply_of(import_definitions(desk, request, document));
	if (wh_bytes_equal(name, wh_text("export_definitions")))
		return export_definitions(desk, request);
	if (wh_bytes_equal(name, wh_text("status")))
		return wh_verbs_reply_of(show_status(desk, request));
	for (size_t at = 0; at < WH_COUNT_OF(verbs); at++) {
		if (wh_bytes_equal(name, wh_text(verbs[at].name)))
			return run(desk, &verbs[at], request);
	}
	return wh_verbs_reply_of(
		error_of(wh_json_format("there is no command '%.*s'", WH_BYTES_ARGS(name)), true));
}
