#include "control/core/control.h"

#include <openssl/sha.h>
#include <stdio.h>

#include "control/command/job.h"
#include "control/conn/desertion.h"
#include "control/conn/request.h"
#include "control/meta/delivery_counts.h"
#include "control/meta/founding.h"
#include "control/store/loader.h"
#include "control/store/store.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"
#include "dataplane/lib/assert.h"

#define LOG_LINE_BYTES 1024

/* What a lane takes on its shard and in the catalog once it has logged a message. Any lane may have
 * to, so this is counted from the start. */
#define LOGGED_SUBQUEUE_BYTES 640

#define RANDOM_LETTERS 22 /* in a generated name */

static uint64_t or_default(uint64_t limit, uint64_t usual)
{
	return limit != 0 ? limit : usual;
}

static struct wh_control_limits with_defaults(struct wh_control_limits limits)
{
	return (struct wh_control_limits){
		.connections = or_default(limits.connections, WH_CONNECTIONS_DEFAULT),
		.queues = or_default(limits.queues, WH_QUEUES_DEFAULT),
		.consumers = or_default(limits.consumers, WH_CONSUMERS_DEFAULT),
		.channels = or_default(limits.channels, WH_CHANNELS_DEFAULT),
		.table_depth = or_default(limits.table_depth, WH_TABLE_DEPTH_DEFAULT),
	};
}

void wh_control_init(struct wh_control *control, struct wh_ipc *ipc,
		     const struct wh_control_settings *settings)
{
	*control = (struct wh_control){
		.heap = ipc->heap,
		.ipc = ipc,
		.settings = *settings,
		.random = { settings->seed },
		.vhosts_by_name.secret = settings->secret,
		.users_by_name.secret = settings->secret,
		.bindings_by_identity.secret = settings->secret,
	};
	control->settings.limits = with_defaults(settings->limits);
	control->settings.frame_max =
		(uint32_t)or_default(settings->frame_max, WH_FRAME_MAX_HIGHEST);
	wh_budget_init(&control->budget);
	wh_alarms_init(&control->alarms);
	wh_tenants_init(&control->tenants);
	wh_registry_init(&control->connections);
	wh_registry_init(&control->channels);
	wh_registry_init(&control->queues);
	wh_registry_init(&control->consumers);
	wh_registry_init(&control->exchanges);
	wh_registry_init(&control->bindings);
	wh_registry_init(&control->vhosts);
	wh_registry_init(&control->users);
	wh_registry_init(&control->permissions);
	wh_registry_init(&control->topic_permissions);
	wh_registry_init(&control->policies);
	wh_list_init(&control->chores);
	wh_wheel_init(&control->wheel, 0);
}

struct wh_bytes wh_control_generate_name(struct wh_control *control, const char *prefix,
					 uint8_t name[WH_GENERATED_NAME_BYTES])
{
	static const char letters[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
	struct wh_writer writer = wh_writer_of(name, WH_GENERATED_NAME_BYTES);
	uint64_t input[] = { control->settings.secret, control->settings.seed,
			     control->names_generated++ };
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (SHA256((const uint8_t *)input, sizeof(input), digest) == NULL)
		WH_PANIC("OpenSSL cannot compute SHA-256");
	wh_write_bytes(&writer, wh_text(prefix));
	for (int count = 0; count < RANDOM_LETTERS; count++)
		wh_write_number(&writer, letters[digest[count] % (sizeof(letters) - 1)], 1);
	return wh_written(&writer);
}

void wh_control_log(struct wh_control *control, const char *format, ...)
{
	struct wh_ipc *ipc = control->ipc;
	char line[LOG_LINE_BYTES];
	va_list arguments;

	/* A log that is this far behind loses lines rather than fill the memory. */
	if ((ipc->congested & wh_bit(ipc->admin)) != 0)
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	wh_ipc_send(ipc, ipc->admin, WH_MSG_LOG, wh_text(line), wh_text(""));
}

void wh_control_unroute(struct wh_control *control, wh_id id)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->ipc, core, WH_MSG_UNROUTE, (struct wh_msg_route){ id });
}

/* On every core and in the store's catalog. */
static size_t record_bytes(const struct wh_control *control)
{
	return (size_t)WH_MAX(control->tenants.record_bytes, 0) +
	       (control->store != NULL ? control->subqueues * LOGGED_SUBQUEUE_BYTES : 0);
}

bool wh_control_has_room(const struct wh_control *control)
{
	return record_bytes(control) < control->settings.memory_bytes / 2;
}

bool wh_control_has_room_to_drain(const struct wh_control *control)
{
	return record_bytes(control) < control->settings.memory_bytes / 16 * 9;
}

static void handle_msg(void *context, const struct wh_msg *msg)
{
	struct wh_control *control = context;

	wh_charge_tenant(control->heap, msg->tenant, wh_msg_accounts[msg->type]);
	switch (msg->type) {
#define TO_CONTROL(type, from, body, handler, ...) WH_MSG_CASE(control, type, body, handler)
#define TO_STORE(type, from, body, handler, ...) WH_MSG_CASE(control->store, type, body, handler)
#define MSG(...)
#include "dataplane/ipc/msg.def"
	default:
		WH_PANIC("an IPC message that is not for the control core");
	}
}

bool wh_control_poll(struct wh_control *control, uint64_t now_us)
{
	control->now_us = now_us;
	/* Not at the init, since a store is opened after that. */
	wh_access_found(control);

	bool worked = wh_ipc_drain(control->ipc, handle_msg, control) > 0;

	wh_charge_tenant(control->heap, 0, WH_FOR_RECORDS);
	worked |= wh_wheel_run(&control->wheel, now_us) > 0;
	worked |= wh_chores_advance(control);
	worked |= control->job != NULL && wh_admin_advance(control);
	wh_charge_tenant(control->heap, 0, WH_FOR_MESSAGES);
	worked |= control->store != NULL && wh_store_poll(control->store);
	if (worked)
		wh_budget_watch(control);
	worked |= (control->ipc->unflushed & wh_control_all_cores(control)) != 0;
	wh_ipc_flush(control->ipc);
	return worked;
}
