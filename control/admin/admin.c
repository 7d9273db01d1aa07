#include "control/admin/admin.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "control/admin/columns.h"
#include "control/admin/json.h"

static const struct usage {
	const char *name;
	enum wh_command command;
	size_t arguments_min, arguments_max;
	const char *synopsis;
} usages[] = {
	{ "status", WH_COMMAND_STATUS, 0, 0, "no arguments" },
	{ "list_queues", WH_COMMAND_LIST_QUEUES, 0, SIZE_MAX },
	{ "list_connections", WH_COMMAND_LIST_CONNECTIONS, 0, SIZE_MAX },
	{ "list_channels", WH_COMMAND_LIST_CHANNELS, 0, SIZE_MAX },
	{ "list_consumers", WH_COMMAND_LIST_CONSUMERS, 0, SIZE_MAX },
	{ "list_exchanges", WH_COMMAND_LIST_EXCHANGES, 0, SIZE_MAX },
	{ "list_bindings", WH_COMMAND_LIST_BINDINGS, 0, SIZE_MAX },
	{ "delete_queue", WH_COMMAND_DELETE_QUEUE, 1, 1, "the name of a queue" },
	{ "purge_queue", WH_COMMAND_PURGE_QUEUE, 1, 1, "the name of a queue" },
	{ "close_connection", WH_COMMAND_CLOSE_CONNECTION, 1, 2,
	  "the name or pid of a connection, and optionally a reason" },
};

static void reply_error(struct wh_admin *admin, bool is_usage, json_t *text)
{
	json_decref(admin->reply);
	admin->reply = json_pack("{so sb}", "error", text, "usage", is_usage);
}

static const char *text_of(const json_t *value)
{
	return json_is_string(value) ? json_string_value(value) : "";
}

static bool choose_columns(struct wh_admin *admin, const char *listing, const json_t *arguments)
{
	const struct wh_column *columns = wh_columns_of(admin->command.command);
	json_t *names = json_array(), *name;
	size_t index;

	json_array_foreach(arguments, index, name)
		json_array_append(names, name);
	for (size_t at = 0; json_array_size(arguments) == 0 && columns[at].name != NULL; at++) {
		if (columns[at].by_default)
			json_array_append_new(names, json_string(columns[at].name));
	}
	admin->reply = json_pack("{so s[]}", "columns", names, "rows");
	json_array_foreach(names, index, name) {
		size_t at = 0;

		while (columns[at].name != NULL && strcmp(columns[at].name, text_of(name)) != 0)
			at++;
		if (columns[at].name == NULL) {
			reply_error(admin, true,
				    json_sprintf("%s has no column '%s'", listing, text_of(name)));
			return false;
		}
		admin->command.columns |= wh_bit(at);
	}
	return true;
}

static bool choose_target(struct wh_admin *admin, const json_t *arguments)
{
	struct wh_bytes target = wh_text(text_of(json_array_get(arguments, 0)));
	const json_t *reason = json_array_get(arguments, 1);

	if (target.size > WH_SHORTSTR_MAX) {
		reply_error(admin, false, json_string("no name is longer than 255 bytes"));
		return false;
	}
	admin->command.target = wh_name_of(target);
	snprintf(admin->command.reason, sizeof(admin->command.reason), "%s",
		 reason != NULL ? text_of(reason) : "closed by an operator");
	return true;
}

static void send_command(struct wh_admin *admin)
{
	admin->busy = true;
	WH_SEND(admin->post, admin->post->control, WH_MAIL_COMMAND, admin->command);
	wh_post_flush(admin->post);
}

void wh_admin_begin(struct wh_admin *admin, const json_t *request)
{
	const char *name = text_of(json_object_get(request, "command"));
	const json_t *arguments = json_object_get(request, "arguments");
	const struct usage *usage = usages, *end = usages + WH_COUNT_OF(usages);

	while (usage < end && strcmp(usage->name, name) != 0)
		usage++;
	if (usage == end) {
		reply_error(admin, true, json_sprintf("there is no command '%s'", name));
		return;
	}
	if (json_array_size(arguments) < usage->arguments_min ||
	    json_array_size(arguments) > usage->arguments_max) {
		reply_error(admin, true, json_sprintf("%s takes %s", name, usage->synopsis));
		return;
	}
	admin->command = (struct wh_mail_command){
		.command = usage->command,
		.if_empty = json_is_true(json_object_get(request, "if_empty")),
		.if_unused = json_is_true(json_object_get(request, "if_unused")),
	};
	if (wh_columns_of(usage->command) != NULL ? choose_columns(admin, name, arguments)
						  : choose_target(admin, arguments))
		send_command(admin);
}

void wh_admin_refuse(struct wh_admin *admin, const char *reason)
{
	reply_error(admin, false, json_string(reason));
}

void wh_admin_begin_stop(struct wh_admin *admin)
{
	admin->command = (struct wh_mail_command){
		.command = WH_COMMAND_STOP,
		.reason = "broker forced connection closure with reason 'shutdown'",
	};
	send_command(admin);
}

static void on_row(struct wh_admin *admin, struct wh_bytes table)
{
	json_t *values = wh_json_table(table), *name;
	size_t index;

	if (admin->command.command == WH_COMMAND_STATUS) {
		if (admin->add_status != NULL)
			admin->add_status(admin->context, values);
		admin->reply = json_pack("{so}", "fields", values);
		return;
	}

	json_t *row = json_object();

	json_array_foreach(json_object_get(admin->reply, "columns"), index, name)
		json_object_set(row, text_of(name), json_object_get(values, text_of(name)));
	json_array_append_new(json_object_get(admin->reply, "rows"), row);
	json_decref(values);
}

static int by_first_column(const void *a, const void *b)
{
	json_t *first = json_object_iter_value(json_object_iter(*(json_t *const *)a));
	json_t *second = json_object_iter_value(json_object_iter(*(json_t *const *)b));

	if (json_is_string(first))
		return strverscmp(text_of(first), text_of(second));
	return (json_integer_value(first) > json_integer_value(second)) -
	       (json_integer_value(first) < json_integer_value(second));
}

/* Shards answer in no fixed order, and a listing that is watched should hold still. */
static void sort_rows(json_t *rows)
{
	size_t count = json_array_size(rows);
	json_t **sorted = calloc(count + 1, sizeof(json_t *));

	if (sorted == NULL)
		return;
	for (size_t at = 0; at < count; at++)
		sorted[at] = json_incref(json_array_get(rows, at));
	qsort(sorted, count, sizeof(json_t *), by_first_column);
	for (size_t at = 0; at < count; at++)
		json_array_set_new(rows, at, sorted[at]);
	free(sorted);
}

static void reply_message(struct wh_admin *admin, json_t *text)
{
	admin->reply = json_pack("{so}", "message", text);
}

static void on_done(struct wh_admin *admin, const struct wh_mail_done *done)
{
	struct wh_bytes target = wh_name_bytes(&admin->command.target);
	enum wh_command command = admin->command.command;

	admin->busy = false;
	if (done->not_found)
		reply_error(admin, false,
			    json_sprintf("there is no %s '%.*s'",
					 command == WH_COMMAND_CLOSE_CONNECTION ? "connection"
										: "queue",
					 WH_BYTES_ARGS(target)));
	else if (done->not_empty || done->in_use)
		reply_error(admin, false,
			    json_sprintf("queue '%.*s' is %s", WH_BYTES_ARGS(target),
					 done->in_use ? "in use" : "not empty"));
	else if (command == WH_COMMAND_PURGE_QUEUE)
		reply_message(admin, json_sprintf("Purged %" PRIu64 " messages from queue '%.*s'",
						  done->messages, WH_BYTES_ARGS(target)));
	else if (command == WH_COMMAND_DELETE_QUEUE)
		reply_message(admin,
			      json_sprintf("Deleted queue '%.*s' with %" PRIu64 " ready messages",
					   WH_BYTES_ARGS(target), done->messages));
	else if (command == WH_COMMAND_CLOSE_CONNECTION)
		reply_message(admin, json_sprintf("Closed connection %.*s", WH_BYTES_ARGS(target)));
	else
		sort_rows(json_object_get(admin->reply, "rows"));
}

static void handle_mail(void *context, unsigned sender, const struct wh_mail *mail)
{
	struct wh_admin *admin = context;
	struct wh_bytes body = wh_bytes_of(wh_mail_body(mail), mail->body_bytes);

	(void)sender;
	if (mail->type == WH_MAIL_LOG)
		admin->log(body);
	else if (mail->type == WH_MAIL_ROW)
		on_row(admin, body);
	else
		on_done(admin, wh_mail_body(mail));
}

void wh_admin_poll(struct wh_admin *admin)
{
	wh_post_drain(admin->post, handle_mail, admin);
}

json_t *wh_admin_take_reply(struct wh_admin *admin)
{
	json_t *reply = admin->busy ? NULL : admin->reply;

	if (reply != NULL)
		admin->reply = NULL;
	return reply;
}
