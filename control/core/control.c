#include "control/core/control.h"

#include <openssl/sha.h>
#include <stdio.h>

#include "control/access/founding.h"
#include "control/admin/job/job.h"
#include "control/connection/desertion.h"
#include "control/connection/request.h"
#include "control/store/loader.h"
#include "control/store/store.h"
#include "control/topology/attempts.h"
#include "dataplane/amqp/frame.h"
#include "dataplane/amqp/table.h"
#include "dataplane/base/assert.h"

#define LOG_LINE_BYTES 1024

/* What a lane takes on its shard and in the catalog once it has logged a message. Any lane may have
 * to, so this is counted from the start. */
#define LOGGED_LANE_BYTES 640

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

void wh_control_init(struct wh_control *control, struct wh_post *post,
		     const struct wh_control_settings *settings)
{
	*control = (struct wh_control){
		.heap = post->heap,
		.post = post,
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
	wh_roster_init(&control->connections);
	wh_roster_init(&control->channels);
	wh_roster_init(&control->queues);
	wh_roster_init(&control->consumers);
	wh_roster_init(&control->exchanges);
	wh_roster_init(&control->bindings);
	wh_roster_init(&control->vhosts);
	wh_roster_init(&control->users);
	wh_roster_init(&control->permissions);
	wh_roster_init(&control->topic_permissions);
	wh_roster_init(&control->policies);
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
	struct wh_post *post = control->post;
	char line[LOG_LINE_BYTES];
	va_list arguments;

	/* A log that is this far behind loses lines rather than fill the memory. */
	if ((post->congested & wh_bit(post->admin)) != 0)
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	wh_post_send(post, post->admin, WH_MAIL_LOG, wh_text(line), wh_text(""));
}

void wh_control_unroute(struct wh_control *control, wh_id id)
{
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->post, core, WH_MAIL_UNROUTE, (struct wh_mail_route){ id });
}

/* On every core and in the store's catalog. */
static size_t record_bytes(const struct wh_control *control)
{
	return (size_t)WH_MAX(control->tenants.record_bytes, 0) +
	       (control->store != NULL ? control->lanes * LOGGED_LANE_BYTES : 0);
}

bool wh_control_has_room(const struct wh_control *control)
{
	return record_bytes(control) < control->settings.memory_bytes / 2;
}

bool wh_control_has_room_to_drain(const struct wh_control *control)
{
	return record_bytes(control) < control->settings.memory_bytes / 16 * 9;
}

static void handle(struct wh_control *control, unsigned sender, const struct wh_mail *mail)
{
	const void *body = wh_mail_body(mail);

	switch (mail->type) {
	case WH_MAIL_RUN:
		wh_channel_on_run(control, body);
		break;
	case WH_MAIL_ACK:
		wh_channel_on_ack(control, body);
		break;
	case WH_MAIL_SLOTS:
		wh_channel_on_slots(control, body, sender);
		break;
	case WH_MAIL_METHOD:
		wh_request_on_method(control, body);
		break;
	case WH_MAIL_FAULT:
		wh_request_on_fault(control, body);
		break;
	case WH_MAIL_ANSWER:
		wh_ticket_on_answer(control, body);
		break;
	case WH_MAIL_GREETED:
		wh_connection_on_greeted(control, body);
		break;
	case WH_MAIL_BLOCKED:
		wh_connection_on_blocked(control, body);
		break;
	case WH_MAIL_DESERTED:
		wh_connection_on_deserted(control, body);
		break;
	case WH_MAIL_ENDED:
		wh_connection_on_ended(control, body);
		break;
	case WH_MAIL_QUOTA:
		wh_tenant_on_quota(control, body, sender);
		break;
	case WH_MAIL_USAGE:
		wh_budget_on_usage(control, body, sender);
		break;
	case WH_MAIL_RESERVE:
		wh_budget_on_reserve(control, body);
		break;
	case WH_MAIL_BLOCK:
		wh_store_on_block(control->store, body);
		break;
	case WH_MAIL_LOAD:
		wh_store_on_load(control->store, body);
		break;
	case WH_MAIL_DROP_BLOB:
		wh_store_drop_blob(control->store, ((const struct wh_mail_drop_blob *)body)->blob);
		break;
	case WH_MAIL_LOAD_DONE:
		wh_store_on_load_done(control->store, body);
		break;
	case WH_MAIL_ATTEMPTS:
		wh_attempts_on_change(control, body);
		break;
	case WH_MAIL_COMMAND:
		wh_admin_on_command(control, body);
		break;
	default:
		WH_PANIC("mail that is not for control");
	}
}

static void handle_mail(void *context, unsigned sender, const struct wh_mail *mail)
{
	struct wh_control *control = context;
	bool is_traffic = mail->type == WH_MAIL_RUN || mail->type == WH_MAIL_ACK ||
			  mail->type == WH_MAIL_ATTEMPTS;

	wh_charge_tenant(control->heap, mail->tenant,
			 is_traffic ? WH_FOR_MESSAGES : WH_FOR_RECORDS);
	handle(control, sender, mail);
}

bool wh_control_poll(struct wh_control *control, uint64_t now_us)
{
	control->now_us = now_us;
	/* Not at the init, since a store is opened after that. */
	wh_access_found(control);

	bool worked = wh_post_drain(control->post, handle_mail, control) > 0;

	wh_charge_tenant(control->heap, 0, WH_FOR_RECORDS);
	worked |= wh_wheel_run(&control->wheel, now_us) > 0;
	worked |= wh_chores_advance(control);
	worked |= control->job != NULL && wh_admin_advance(control);
	wh_charge_tenant(control->heap, 0, WH_FOR_MESSAGES);
	worked |= control->store != NULL && wh_store_poll(control->store);
	if (worked)
		wh_budget_watch(control);
	worked |= (control->post->unflushed & wh_control_all_cores(control)) != 0;
	wh_post_flush(control->post);
	return worked;
}
