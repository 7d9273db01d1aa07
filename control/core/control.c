#include "control/core/control.h"

#include <stdio.h>

#include "control/admin/job.h"
#include "control/connection/request.h"
#include "control/store/store.h"
#include "control/topology/exchange.h"
#include "dataplane/base/assert.h"

#define LOG_LINE_BYTES 1024
#define OBJECT_BYTES_MIN (64 * WH_MIB)

void wh_control_init(struct wh_control *control, struct wh_post *post,
		     const struct wh_control_settings *settings)
{
	*control = (struct wh_control){
		.heap = post->heap,
		.post = post,
		.settings = *settings,
		.random = { settings->seed },
		.queues_by_name.secret = settings->secret,
		.exchanges_by_name.secret = settings->secret,
		.bindings_by_identity.secret = settings->secret,
	};
	wh_roster_init(&control->connections);
	wh_roster_init(&control->channels);
	wh_roster_init(&control->queues);
	wh_roster_init(&control->consumers);
	wh_roster_init(&control->exchanges);
	wh_roster_init(&control->bindings);
	wh_list_init(&control->dismantling);
	wh_wheel_init(&control->wheel, 0);
	wh_exchanges_init(control);
}

struct wh_bytes wh_control_generate_name(struct wh_control *control, const char *prefix,
					 uint8_t name[WH_GENERATED_NAME_BYTES])
{
	static const char letters[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
	struct wh_writer writer = wh_writer_of(name, WH_GENERATED_NAME_BYTES);

	wh_write_bytes(&writer, wh_text(prefix));
	for (int count = 0; count < 22; count++)
		wh_write_number(&writer, letters[wh_random_below(&control->random, 64)], 1);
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

size_t wh_control_memory_used(const struct wh_control *control)
{
	size_t used = control->heap->used_bytes +
		      (control->store != NULL ? wh_store_memory_used(control->store) : 0);

	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		used += control->cores[core].memory_bytes;
	return used;
}

bool wh_control_has_room(const struct wh_control *control)
{
	return control->heap->used_bytes <
	       WH_MAX(control->settings.memory_bytes / 4, OBJECT_BYTES_MIN);
}

static enum wh_memory_level memory_level(const struct wh_control *control, size_t used)
{
	size_t budget = control->settings.memory_bytes;
	/* Publishers are let back in only once there is room for more than a moment. */
	size_t short_from = control->memory_level == WH_MEMORY_AMPLE ? budget : budget - budget / 8;

	if (used >= budget + budget / 4 + control->settings.body_bytes_max)
		return WH_MEMORY_EXHAUSTED;
	return used >= short_from ? WH_MEMORY_SHORT : WH_MEMORY_AMPLE;
}

static void log_memory_level(struct wh_control *control, enum wh_memory_level level, size_t used)
{
	if (level == WH_MEMORY_AMPLE || control->memory_level == WH_MEMORY_AMPLE)
		wh_control_log(control, "%zu of %zu bytes of memory are in use: publishers are %s",
			       used, control->settings.memory_bytes,
			       level == WH_MEMORY_AMPLE ? "unblocked" : "blocked");
	if (level == WH_MEMORY_EXHAUSTED && !control->warned_of_exhaustion)
		wh_control_log(
			control,
			"memory is far beyond its budget: nothing more can be declared or bound, "
			"and dead letters that overflow another queue are dropped");
	control->warned_of_exhaustion =
		level != WH_MEMORY_AMPLE &&
		(control->warned_of_exhaustion || level == WH_MEMORY_EXHAUSTED);
}

static void watch_memory(struct wh_control *control)
{
	size_t used = wh_control_memory_used(control);
	struct wh_mail_memory_level mail = { memory_level(control, used) };

	if (control->store != NULL) {
		wh_store_share_memory(control->store, used);
		mail.disk_level = wh_store_disk_level(control->store);
	}
	if (mail.level != control->memory_level)
		log_memory_level(control, mail.level, used);
	else if (mail.disk_level == control->disk_level)
		return;
	control->memory_level = mail.level;
	control->disk_level = mail.disk_level;
	WH_FOR_EACH_BIT(core, wh_control_all_cores(control))
		WH_SEND(control->post, core, WH_MAIL_MEMORY_LEVEL, mail);
}

static void handle_mail(void *context, unsigned sender, const struct wh_mail *mail)
{
	struct wh_control *control = context;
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
	case WH_MAIL_ENDED:
		wh_connection_on_ended(control, body);
		break;
	case WH_MAIL_MEMORY_USED:
		control->cores[sender].memory_bytes =
			((const struct wh_mail_memory_used *)body)->bytes;
		break;
	case WH_MAIL_BLOCK:
		wh_store_on_block(control->store, body);
		break;
	case WH_MAIL_LOAD:
		wh_store_on_load(control->store, body);
		break;
	case WH_MAIL_LOAD_DONE:
		wh_store_on_load_done(control->store, body);
		break;
	case WH_MAIL_COMMAND:
		wh_admin_on_command(control, body);
		break;
	default:
		WH_PANIC("mail that is not for control");
	}
}

bool wh_control_poll(struct wh_control *control, uint64_t now_us)
{
	control->now_us = now_us;

	bool worked = wh_post_drain(control->post, handle_mail, control) > 0;

	worked |= wh_wheel_run(&control->wheel, now_us) > 0;
	worked |= wh_connections_dismantle(control);
	worked |= control->job != NULL && wh_admin_advance(control);
	worked |= control->store != NULL && wh_store_poll(control->store);
	if (worked)
		watch_memory(control);
	worked |= (control->post->unflushed & wh_control_all_cores(control)) != 0;
	wh_post_flush(control->post);
	return worked;
}
