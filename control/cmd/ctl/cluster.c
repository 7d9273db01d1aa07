#include "control/cmd/ctl/cluster.h"

#include <err.h>
#include <sysexits.h>
#include <unistd.h>

#include "control/cmd/common/parse.h"
#include "control/cmd/ctl/call.h"
#include "control/cmd/ctl/cluster_report.h"
#include "control/mgmt/format.h"
#include "control/mgmt/lookup.h"
#include "control/replica/record.h"
#include "drivers/host/host.h"

#define POLL_US (25 * WH_MILLISECOND_US)
#define BUSY_US (5 * WH_SECOND_US)
#define REPEAT_US (2 * WH_SECOND_US)

/* A new cluster may have no second node yet, so cluster_init waits only this long for a primary. */
#define FIRST_PRIMARY_US (2 * WH_SECOND_US)

/* Owner: wirehare-ctl's one thread. */
struct change {
	const char *socket_path;
	const struct wh_ctl_options *options;
	const char *node; /* the argument, or NULL */
	uint64_t min_copies;
	json_int_t epoch; /* before the change */
	json_t *status;   /* the latest that the broker gave */
	bool is_reachable;
};

static const char *primary_of(const struct change *change)
{
	return json_string_value(json_object_get(change->status, "primary"));
}

static bool has_record(const struct change *change)
{
	return wh_json_is(json_object_get(change->status, "etcd"), "ok");
}

/* Each of these returns the message for a change that has taken effect, and until then NULL. */

static json_t *founded(const struct change *change)
{
	struct wh_bytes self = wh_json_get_bytes(change->status, "node");
	json_int_t min_copies = wh_json_get_int(change->status, "min_copies");

	if (!has_record(change) ||
	    !wh_json_get_bool(wh_lookup_node(change->status, self), "in_sync"))
		return NULL;
	if (primary_of(change) != NULL)
		return wh_json_format("Founded the cluster. The primary is '%s'",
				      primary_of(change));
	if (min_copies == 1)
		return json_string("Founded the cluster. It serves clients once this node has "
				   "opened its store");
	return wh_json_format(
		"Founded the cluster. Its min_copies is %lld, so it serves clients "
		"only once %s joined. cluster_status shows the progress",
		min_copies,
		min_copies == 2 ? "a second node has"
				: wh_phrase_count(min_copies - 1, "", "more nodes have").text);
}

/* A primary serves on while etcd is wiped, so only one of a later epoch shows the outcome. */
static json_t *restored(const struct change *change)
{
	if (!has_record(change) || primary_of(change) == NULL ||
	    wh_json_get_int(change->status, "epoch") <= change->epoch)
		return NULL;
	return wh_json_format("Restored the cluster. The primary is '%s'", primary_of(change));
}

static json_t *switched(const struct change *change)
{
	return wh_json_is(json_object_get(change->status, "primary"), change->node)
		       ? wh_json_format("The primary is '%s'", change->node)
		       : NULL;
}

static json_t *has_min_copies(const struct change *change)
{
	json_int_t min_copies = wh_json_get_int(change->status, "min_copies");

	return min_copies == (json_int_t)change->min_copies
		       ? wh_json_format("Set min_copies to %lld", min_copies)
		       : NULL;
}

static json_t *forgotten(const struct change *change)
{
	return wh_lookup_node(change->status, wh_text(change->node)) == NULL
		       ? wh_json_format("Removed node '%s' from the cluster", change->node)
		       : NULL;
}

static const struct command {
	const char *name;
	const char *argument; /* what its one argument is, or NULL if it takes none */
	json_t *(*outcome)(const struct change *change);
	const char *missing; /* what to say if there is no outcome in time */
} commands[] = {
	{ "cluster_status" },
	{ "cluster_init", NULL, founded, "etcd has no record with this node in it" },
	{ "cluster_restore", NULL, restored, "the restored cluster has no primary" },
	{ "cluster_promote", NULL, restored, "the restored cluster has no primary" },
	{ "switchover", "the name of a node", switched, "that node is not the primary" },
	{ "set_min_copies", "a number", has_min_copies, "min_copies has not changed" },
	{ "forget_cluster_node", "the name of a node", forgotten, "the node is still listed" },
};

static const struct command *command_of(const struct wh_ctl_options *options)
{
	for (size_t at = 0; at < WH_COUNT_OF(commands); at++) {
		if (wh_ctl_command_is(options, commands[at].name))
			return &commands[at];
	}
	return NULL;
}

bool wh_ctl_is_cluster_command(const struct wh_ctl_options *options)
{
	return command_of(options) != NULL;
}

/* At a mistake, prints it and exits. */
static void read_arguments(struct change *change, const struct command *command)
{
	const struct wh_ctl_options *options = change->options;
	const char *min_copies = options->min_copies;

	if (options->argument_count != (command->argument != NULL))
		errx(EX_USAGE, "%s takes %s", command->name, command->argument ?: "no arguments");
	if (options->vhost != NULL)
		errx(EX_USAGE, "%s takes no --vhost", command->name);
	if (wh_ctl_command_is(options, "set_min_copies"))
		min_copies = options->arguments[0];
	else if (command->argument != NULL)
		change->node = options->arguments[0];
	if (min_copies != NULL &&
	    !wh_parse_number(min_copies, 1, WH_NODES_MAX, &change->min_copies))
		errx(EX_USAGE, "min_copies must be from 1 to %d, not '%s'", WH_NODES_MAX,
		     min_copies);
	if (wh_ctl_command_is(options, "cluster_promote") && !options->accept_loss)
		errx(EX_USAGE,
		     "cluster_promote goes on without the nodes that are missing, and loses the "
		     "confirmed messages that only they have. Start those nodes if you can. If "
		     "they are gone for good, add --accept-loss");
}

static json_t *request_for(const struct change *change)
{
	const struct wh_ctl_options *options = change->options;
	json_t *request = json_pack(
		"{ss s[o*]}", "command",
		wh_ctl_command_is(options, "cluster_promote") ? "cluster_restore"
							      : options->command,
		"arguments", change->node != NULL ? wh_json_text(wh_text(change->node)) : NULL);

	if (change->min_copies != 0)
		json_object_set_new(request, "min_copies",
				    json_integer((json_int_t)change->min_copies));
	if (options->accept_loss)
		json_object_set_new(request, "accept_loss", json_true());
	return request;
}

/* Only the first call reports a failure: later on, the broker may just be starting again. */
static bool read_status(struct change *change)
{
	json_t *request = json_pack("{ss}", "command", "cluster_status");
	unsigned timeout_s = change->options->timeout_s;
	struct wh_ctl_answer answer;

	if (change->status != NULL)
		wh_ctl_rpc_quietly(change->socket_path, request, timeout_s, &answer);
	else if (wh_ctl_rpc(change->socket_path, request, wh_text(""), timeout_s, &answer) &&
		 json_object_get(answer.fields, "fields") == NULL)
		wh_ctl_print(answer.fields, &change->options->format);

	json_t *fields = json_object_get(answer.fields, "fields");

	change->is_reachable = fields != NULL;
	if (fields != NULL) {
		json_decref(change->status);
		change->status = json_incref(fields);
	}
	wh_ctl_answer_free(&answer);
	json_decref(request);
	return change->is_reachable;
}

/* A broker that hands over may go away before it has answered. So a change without an answer counts
 * as begun, and the status shows whether it was. */
static int begin(const struct change *change)
{
	const struct wh_ctl_options *options = change->options;
	uint64_t deadline_us =
		wh_host_now_us() + WH_MIN(BUSY_US, options->timeout_s * WH_SECOND_US);
	json_t *request = request_for(change);
	struct wh_ctl_answer answer;
	int status = EX_OK;

	while (wh_ctl_rpc_quietly(change->socket_path, request, options->timeout_s, &answer) &&
	       wh_json_get_int(answer.fields, "status") == EX_TEMPFAIL &&
	       wh_host_now_us() < deadline_us) {
		wh_ctl_answer_free(&answer);
		usleep(POLL_US);
	}
	if (json_object_get(answer.fields, "error") != NULL)
		status = wh_ctl_print(answer.fields, &options->format);
	wh_ctl_answer_free(&answer);
	json_decref(request);
	return status;
}

/* Takes ownership of the text. */
static int say(const struct change *change, const char *kind, json_t *text)
{
	json_t *answer = json_pack("{so}", kind, text);
	int status = wh_ctl_print(answer, &change->options->format);

	json_decref(answer);
	return status;
}

static int give_up(const struct change *change, const struct command *command)
{
	const json_t *problems = json_object_get(change->status, "problems");

	warnx("after %u s, %s. The change may yet take effect; see cluster_status",
	      change->options->timeout_s,
	      change->is_reachable ? command->missing : "this node does not answer");
	if (!change->is_reachable)
		return EX_UNAVAILABLE;
	if (primary_of(change) != NULL)
		say(change, "error", wh_json_format("the primary is '%s'", primary_of(change)));
	for (size_t at = 0; at < json_array_size(problems); at++)
		say(change, "error", json_incref(json_array_get(problems, at)));
	return EX_UNAVAILABLE;
}

/* A node forgets a change if etcd does not answer, or if it starts again first. Until the epoch
 * rises, asking again does no harm: it is the same change, or is refused. */
static void repeat(const struct change *change)
{
	json_t *request = request_for(change);
	struct wh_ctl_answer answer;

	wh_ctl_rpc_quietly(change->socket_path, request, change->options->timeout_s, &answer);
	wh_ctl_answer_free(&answer);
	json_decref(request);
}

static int await_outcome(struct change *change, const struct command *command)
{
	uint64_t now_us = wh_host_now_us();
	uint64_t deadline_us = now_us + change->options->timeout_s * WH_SECOND_US;
	uint64_t primary_due_us = command->outcome == founded ? now_us + FIRST_PRIMARY_US : 0;
	uint64_t repeat_us = now_us + REPEAT_US;

	for (;; usleep(POLL_US)) {
		json_t *message = read_status(change) ? command->outcome(change) : NULL;

		now_us = wh_host_now_us();
		if (message != NULL &&
		    (primary_of(change) != NULL || now_us >= WH_MIN(primary_due_us, deadline_us)))
			return say(change, "message", message);
		json_decref(message);
		if (now_us >= deadline_us)
			return give_up(change, command);
		if (now_us >= repeat_us && change->is_reachable &&
		    wh_json_get_int(change->status, "epoch") == change->epoch) {
			repeat(change);
			repeat_us = now_us + REPEAT_US;
		}
	}
}

int wh_ctl_cluster(const char *socket_path, const struct wh_ctl_options *options)
{
	const struct command *command = command_of(options);
	struct change change = { socket_path, options };
	int status = EX_OK;

	read_arguments(&change, command);
	if (!read_status(&change))
		return EX_UNAVAILABLE;
	change.epoch = wh_json_get_int(change.status, "epoch");
	if (command->outcome != NULL)
		status = begin(&change) ?: await_outcome(&change, command);
	else if (options->format.json)
		status = say(&change, "fields", json_incref(change.status));
	else
		wh_ctl_cluster_report(change.status);
	json_decref(change.status);
	return status;
}
