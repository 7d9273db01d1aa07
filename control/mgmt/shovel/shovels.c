#include "control/mgmt/shovel/shovels.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "control/base/log.h"
#include "control/meta/shovel.h"
#include "control/mgmt/audit.h"
#include "control/mgmt/lookup.h"
#include "control/mgmt/memory.h"
#include "control/mgmt/shovel/pump.h"

#define LOG_INTERVAL_MS 60000
#define DESCRIPTORS_SHARE 16
#define DESCRIPTORS_EACH_MAX (1 + WH_CONNECT_DESCRIPTORS + 2 * WH_SOCKET_DESCRIPTORS)
#define NO_DESCRIPTORS \
	"the shovels' share of the open files is used up: raise ulimit -n, or LimitNOFILE"

/* Shared by the threads that run commands and those of the shovels. */
struct wh_shovels {
	struct wh_mgmt_rpc *rpc;
	pthread_mutex_t sync_lock; /* held from a listing until it is applied */
	pthread_mutex_t lock;      /* for the rest, and the list's members */
	struct wh_list all;
	size_t descriptors; /* that shovels have taken */
	int64_t forwarded;
	bool has_restored;
	atomic_bool may_run;
};

/* Shared under its owner's lock. Only its own thread uses the last three fields. */
struct shovel {
	struct wh_list link;
	struct wh_shovels *owner;
	json_t *vhost, *name;
	json_t *value;
	bool is_deleted; /* though it may still be draining */
	struct wh_link_context context;
	pthread_t thread;
	bool has_ended;
	atomic_bool is_restored; /* its value is from before this broker took clients */
	struct wh_pump_status status;
	time_t changed_s;
	int64_t counted; /* what it has added to its owner's `forwarded` in this run */
	int64_t logs_again_ms;
	bool has_logged_start;
};

#define SHOVEL_OF(item) WH_CONTAINER_OF(item, struct shovel, link)

static void log_event(const struct shovel *shovel, enum wh_log_level level, const char *event,
		      const char *detail)
{
	struct wh_log_context context = { level, WH_LOG_BROKER };
	uint8_t record[WH_LOG_RECORD_BYTES];
	char text[WH_LOG_TEXT_BYTES];

	context.names[WH_LOG_VHOST] = wh_json_bytes(shovel->vhost);
	snprintf(text, sizeof(text), "shovel '%s' %s%s", shovel->context.name, event, detail);
	shovel->context.rpc->hooks.log(wh_log_pack(record, &context, text));
}

static void on_report(struct wh_link_context *context, const struct wh_pump_status *status)
{
	struct shovel *shovel = WH_CONTAINER_OF(context, struct shovel, context);

	pthread_mutex_lock(&shovel->owner->lock);
	if (status->is_running != shovel->status.is_running)
		shovel->changed_s = time(NULL);
	if (!context->is_cancelled || shovel->is_deleted)
		shovel->status = *status;
	shovel->owner->forwarded += status->forwarded - shovel->counted;
	shovel->counted = status->forwarded;
	pthread_mutex_unlock(&shovel->owner->lock);
	if (status->is_running && status->reason[0] == '\0' && !shovel->has_logged_start) {
		log_event(shovel, WH_LOG_INFO, "is running", "");
		shovel->has_logged_start = true;
	}
	if (status->reason[0] != '\0' && !context->is_cancelled &&
	    wh_link_now_ms() >= shovel->logs_again_ms) {
		log_event(shovel, WH_LOG_WARNING, "cannot go on: ", status->reason);
		shovel->logs_again_ms = wh_link_now_ms() + LOG_INTERVAL_MS;
		shovel->has_logged_start = false;
	}
}

/* Returns a copy of the definition to run next, or NULL if the thread must end. */
static json_t *take_value(struct shovel *shovel)
{
	pthread_mutex_lock(&shovel->owner->lock);

	json_t *value = shovel->is_deleted ? NULL : json_deep_copy(shovel->value);

	shovel->context.is_cancelled = false;
	shovel->has_ended = value == NULL;
	pthread_mutex_unlock(&shovel->owner->lock);
	return value;
}

static void delete_itself(struct shovel *shovel, const char *why)
{
	const char *vhost = json_string_value(shovel->vhost);

	log_event(shovel, WH_LOG_INFO, "deletes itself, as ", why);
	wh_audit_act_as(&(struct wh_actor){ "a shovel that is done" });
	wh_mgmt_rpc_call(shovel->owner->rpc,
			 json_pack("{ss ss ss}", "command", "delete_shovel", "vhost", vhost, "name",
				   shovel->context.name));
	wh_audit_act_as(NULL);
}

size_t wh_shovels_descriptors(void)
{
	struct rlimit files = { 0 };

	getrlimit(RLIMIT_NOFILE, &files);
	return WH_MIN(files.rlim_cur / DESCRIPTORS_SHARE,
		      (size_t)WH_SHOVELS_MAX * DESCRIPTORS_EACH_MAX);
}

static bool may_be_remote(const json_t *uris)
{
	struct wh_uri uri;

	for (size_t at = 0; at < wh_shovel_uri_count(uris); at++) {
		if (wh_uri_parse(wh_shovel_uri(uris, at), &uri) == NULL && !wh_uri_is_local(&uri))
			return true;
	}
	return false;
}

/* One is its eventfd. Its ends connect one after the other. */
static size_t descriptors_of(const struct wh_shovel_definition *definition)
{
	size_t sockets = (size_t)may_be_remote(definition->source.uris) +
			 may_be_remote(definition->destination.uris);

	return 1 + sockets * WH_SOCKET_DESCRIPTORS + (sockets > 0 ? WH_CONNECT_DESCRIPTORS : 0);
}

static bool take_descriptors(struct shovel *shovel, size_t count)
{
	struct wh_shovels *shovels = shovel->owner;

	pthread_mutex_lock(&shovels->lock);
	if (shovels->descriptors + count <= wh_shovels_descriptors())
		shovel->context.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (shovel->context.wake_fd >= 0)
		shovels->descriptors += count;
	pthread_mutex_unlock(&shovels->lock);
	return shovel->context.wake_fd >= 0;
}

static void return_descriptors(struct shovel *shovel, size_t count)
{
	pthread_mutex_lock(&shovel->owner->lock);
	close(shovel->context.wake_fd);
	shovel->context.wake_fd = -1;
	shovel->owner->descriptors -= count;
	pthread_mutex_unlock(&shovel->owner->lock);
}

/* Returns whether it has moved all that the definition asks for. */
static bool run_pump(struct shovel *shovel, const struct wh_shovel_definition *definition)
{
	struct wh_link_context *context = &shovel->context;
	size_t descriptors = descriptors_of(definition);

	while (!take_descriptors(shovel, descriptors)) {
		on_report(context,
			  &(struct wh_pump_status){ .remaining = -1, .reason = NO_DESCRIPTORS });
		if (context->is_cancelled)
			return false;
		wh_link_wait(context, NULL, NULL);
	}

	bool is_complete =
		wh_pump_run(context, json_string_value(shovel->vhost), definition, on_report);

	return_descriptors(shovel, descriptors);
	return is_complete;
}

static void *run_thread(void *argument)
{
	struct shovel *shovel = argument;
	struct wh_link_context *context = &shovel->context;

	pthread_setname_np(pthread_self(), "wh-shovel");
	/* There may be many of these threads, so none gets an allowance beside the budget. */
	wh_mgmt_rpc_attach_thread(context->rpc);
	wh_mgmt_mem_charge(WH_ALLOWANCE_BYTES);
	for (json_t *value; (value = take_value(shovel)) != NULL; json_decref(value)) {
		struct wh_shovel_definition definition;
		struct wh_result result = { WH_DONE };

		shovel->counted = shovel->logs_again_ms = 0;
		shovel->has_logged_start = false;
		if (!wh_shovel_read(value, &definition, &result))
			log_event(shovel, WH_LOG_ERROR, "cannot start: ", result.text);
		else if (definition.is_transient && shovel->is_restored)
			delete_itself(shovel, "it is transient");
		else if (run_pump(shovel, &definition) && !context->is_cancelled)
			delete_itself(shovel, "it has moved its messages");
		wh_mgmt_mem_end_request();
		while (!context->is_cancelled)
			wh_link_wait(context, NULL, NULL);
	}
	return NULL;
}

/* Makes the thread start again with this value, or end for NULL. */
static void replace_value(struct shovel *shovel, const json_t *value)
{
	json_t *copy = json_deep_copy(value ?: shovel->value);

	json_decref(shovel->value);
	shovel->value = copy;
	shovel->is_deleted = value == NULL;
	shovel->status = (struct wh_pump_status){ .remaining = -1 };
	shovel->changed_s = time(NULL);
	shovel->context.is_cancelled = true;
	shovel->is_restored = !shovel->owner->has_restored;
	if (shovel->context.wake_fd >= 0)
		eventfd_write(shovel->context.wake_fd, 1);
}

static void destroy(struct shovel *shovel)
{
	json_decref(shovel->vhost);
	json_decref(shovel->name);
	json_decref(shovel->value);
	free(shovel);
}

static void reap(struct shovel *shovel)
{
	pthread_join(shovel->thread, NULL);
	wh_list_remove(&shovel->link);
	destroy(shovel);
}

/* Returns 0 or an errno. */
static int launch(struct wh_shovels *shovels, const json_t *row)
{
	struct shovel *shovel = calloc(1, sizeof(*shovel));

	if (shovel == NULL)
		return ENOMEM;
	shovel->owner = shovels;
	shovel->vhost = json_deep_copy(json_object_get(row, "vhost"));
	shovel->name = json_deep_copy(json_object_get(row, "name"));
	shovel->context.rpc = shovels->rpc;
	shovel->context.name = json_string_value(shovel->name);
	shovel->context.wake_fd = -1;
	replace_value(shovel, json_object_get(row, "definition"));

	int error = pthread_create(&shovel->thread, NULL, run_thread, shovel);

	if (error == 0)
		wh_list_append(&shovels->all, &shovel->link);
	else
		destroy(shovel);
	return error;
}

static struct shovel *find(struct wh_shovels *shovels, const json_t *vhost, const json_t *name)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): reap unlinks a shovel before it frees it. */
	WH_LIST_FOR_EACH(item, &shovels->all) {
		if (json_equal(SHOVEL_OF(item)->vhost, vhost) &&
		    json_equal(SHOVEL_OF(item)->name, name))
			return SHOVEL_OF(item);
	}
	return NULL;
}

static const json_t *value_in(const json_t *rows, const struct shovel *shovel)
{
	for (size_t at = 0; at < json_array_size(rows); at++) {
		const json_t *row = json_array_get(rows, at);

		if (json_equal(json_object_get(row, "name"), shovel->name) &&
		    json_equal(json_object_get(row, "vhost"), shovel->vhost))
			return json_object_get(row, "definition");
	}
	return NULL;
}

static void apply(struct wh_shovels *shovels, const json_t *rows)
{
	for (struct wh_list *item = shovels->all.next, *next; item != &shovels->all; item = next) {
		struct shovel *shovel = SHOVEL_OF(item);
		const json_t *value = value_in(rows, shovel);

		next = item->next;
		if (shovel->has_ended)
			reap(shovel);
		else if (shovel->is_deleted ? value != NULL : !json_equal(value, shovel->value))
			replace_value(shovel, value);
	}
	for (size_t at = 0; at < json_array_size(rows); at++) {
		const json_t *row = json_array_get(rows, at);

		if (find(shovels, json_object_get(row, "vhost"), json_object_get(row, "name")))
			continue;

		int error = launch(shovels, row);

		if (error != 0)
			wh_mgmt_rpc_log(shovels->rpc, "shovel '%s' cannot start: %s",
					wh_json_get_str(row, "name"), strerror(error));
	}
	shovels->has_restored = true;
}

static json_t *list(struct wh_mgmt_rpc *rpc, json_t *vhost, struct wh_result *result)
{
	return wh_lookup_rows(rpc, json_pack("{ss sO*}", "command", "list_shovels", "vhost", vhost),
			      result);
}

/* Makes the threads match the definitions. */
static bool sync_threads(struct wh_shovels *shovels, struct wh_result *result)
{
	pthread_mutex_lock(&shovels->sync_lock);

	json_t *rows = list(shovels->rpc, NULL, result);

	pthread_mutex_lock(&shovels->lock);
	if (rows != NULL && shovels->may_run)
		apply(shovels, rows);
	pthread_mutex_unlock(&shovels->lock);
	pthread_mutex_unlock(&shovels->sync_lock);
	json_decref(rows);
	return wh_result_ok(result);
}

static void after_command(struct wh_shovels *shovels, enum wh_command command)
{
	struct wh_result result;

	if (command == WH_COMMAND_ADMIT)
		shovels->may_run = true;
	if (command == WH_COMMAND_ADMIT || command == WH_COMMAND_PUT_SHOVEL ||
	    command == WH_COMMAND_DELETE_SHOVEL || command == WH_COMMAND_DELETE_VHOST)
		sync_threads(shovels, &result);
}

bool wh_shovels_start(struct wh_mgmt_rpc *rpc)
{
	struct wh_shovels *shovels = malloc(sizeof(*shovels));

	if (shovels == NULL)
		return false;
	*shovels = (struct wh_shovels){ rpc, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
	wh_list_init(&shovels->all);
	rpc->shovels = shovels;
	rpc->after_command = after_command;
	return true;
}

void wh_shovels_stop(struct wh_mgmt_rpc *rpc)
{
	struct wh_shovels *shovels = rpc->shovels;

	if (shovels == NULL)
		return;
	pthread_mutex_lock(&shovels->lock);
	shovels->may_run = false;
	WH_LIST_FOR_EACH(item, &shovels->all)
		SHOVEL_OF(item)->context.is_broker_stopping = true;
	apply(shovels, NULL);
	pthread_mutex_unlock(&shovels->lock);
	for (struct wh_list *item = shovels->all.next, *next; item != &shovels->all; item = next) {
		next = item->next;
		reap(SHOVEL_OF(item));
	}
	rpc->shovels = NULL;
	rpc->after_command = NULL;
	free(shovels);
}

bool wh_shovels_restart(struct wh_mgmt_rpc *rpc, const json_t *vhost, const json_t *name)
{
	struct wh_shovels *shovels = rpc->shovels;

	pthread_mutex_lock(&shovels->lock);

	struct shovel *shovel = find(shovels, vhost, name);
	bool exists = shovel != NULL && !shovel->is_deleted;

	if (exists)
		replace_value(shovel, shovel->value);
	pthread_mutex_unlock(&shovels->lock);
	return exists;
}

json_t *wh_shovels_parameters(struct wh_mgmt_rpc *rpc, json_t *vhost, struct wh_result *result)
{
	json_t *rows = list(rpc, vhost, result), *row;
	size_t at;

	json_array_foreach(rows, at, row) {
		wh_shovel_redact(json_object_get(row, "definition"));
		json_object_set_new(row, "component", json_string("shovel"));
		json_object_set(row, "value", json_object_get(row, "definition"));
		json_object_del(row, "definition");
	}
	return rows != NULL ? wh_lookup_sorted(rows) : NULL;
}

static const char *state_of(const struct shovel *shovel)
{
	if (shovel->is_deleted)
		return "terminating";
	if (shovel->status.is_running)
		return "running";
	return shovel->status.reason[0] != '\0' ? "terminated" : "starting";
}

struct wh_shovel_totals wh_shovels_totals(struct wh_mgmt_rpc *rpc)
{
	struct wh_shovels *shovels = rpc->shovels;

	pthread_mutex_lock(&shovels->lock);

	struct wh_shovel_totals totals = { .forwarded = shovels->forwarded };

	WH_LIST_FOR_EACH(item, &shovels->all) {
		const struct shovel *shovel = SHOVEL_OF(item);
		const char *state = state_of(shovel);

		totals.starting += strcmp(state, "starting") == 0;
		totals.running += strcmp(state, "running") == 0;
		totals.terminated += strcmp(state, "terminated") == 0;
		totals.blocked += shovel->status.is_blocked;
		totals.pending += shovel->status.pending;
	}
	pthread_mutex_unlock(&shovels->lock);
	return totals;
}

static void describe_ends(json_t *row, const struct shovel *shovel)
{
	static const char *const names[][2] = {
		{ "src-queue", "src_queue" },
		{ "src-exchange", "src_exchange" },
		{ "src-exchange-key", "src_exchange_key" },
		{ "dest-queue", "dest_queue" },
		{ "dest-exchange", "dest_exchange" },
		{ "dest-exchange-key", "dest_exchange_key" },
	};
	const json_t *value = shovel->value;
	struct wh_bytes from =
		wh_shovel_uri(json_object_get(value, "src-uri"), shovel->status.source_uri);
	struct wh_bytes to =
		wh_shovel_uri(json_object_get(value, "dest-uri"), shovel->status.destination_uri);

	json_object_update_new(row, json_pack("{ss so ss so}", "src_protocol", "amqp091", "src_uri",
					      wh_uri_address(from), "dest_protocol", "amqp091",
					      "dest_uri", wh_uri_address(to)));
	for (size_t at = 0; at < WH_COUNT_OF(names); at++)
		json_object_set_new(row, names[at][1],
				    json_deep_copy(json_object_get(value, names[at][0])));
}

static json_t *describe(const struct shovel *shovel)
{
	const struct wh_pump_status *status = &shovel->status;
	char timestamp[sizeof("2000-01-01 00:00:00")] = "";
	struct tm utc;

	if (gmtime_r(&shovel->changed_s, &utc) != NULL)
		strftime(timestamp, sizeof(timestamp), "%Y-%m-%d %H:%M:%S", &utc);

	json_t *row = json_pack(
		"{so so ss ss ss ss sI sI so}", "name", json_deep_copy(shovel->name), "vhost",
		json_deep_copy(shovel->vhost), "type", "dynamic", "state", state_of(shovel),
		"blocked_status", status->is_blocked ? "blocked" : "running", "timestamp",
		timestamp, "forwarded", (json_int_t)status->forwarded, "pending",
		(json_int_t)status->pending, "remaining",
		status->remaining >= 0 ? json_integer(status->remaining)
				       : json_string("unlimited"));

	if (status->reason[0] != '\0')
		json_object_set_new(row, "reason", wh_json_text(wh_text(status->reason)));
	describe_ends(row, shovel);
	return row;
}

json_t *wh_shovels_status(struct wh_mgmt_rpc *rpc, json_t *vhost, struct wh_result *result)
{
	struct wh_shovels *shovels = rpc->shovels;

	if (!sync_threads(shovels, result))
		return NULL;

	json_t *rows = json_array();

	pthread_mutex_lock(&shovels->lock);
	WH_LIST_FOR_EACH(item, &shovels->all) {
		if (vhost == NULL || json_equal(vhost, SHOVEL_OF(item)->vhost))
			json_array_append_new(rows, describe(SHOVEL_OF(item)));
	}
	pthread_mutex_unlock(&shovels->lock);
	return wh_lookup_sorted(rows);
}
