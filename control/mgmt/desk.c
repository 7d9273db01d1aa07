#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "control/mgmt/account.h"
#include "control/mgmt/json.h"
#include "control/mgmt/pump.h"

#define LOG_LINE_BYTES 1024

static void on_link(void *context, const struct wh_msg_direct *msg)
{
	struct wh_desk *desk = context;

	WH_LIST_FOR_EACH(item, &desk->links) {
		struct wh_desk_link *link = WH_CONTAINER_OF(item, struct wh_desk_link, desk_link);

		if (link->id != msg->link)
			continue;
		link->awaits_taken &= msg->step != WH_DIRECT_ACK;
		link->ended |= msg->step == WH_DIRECT_CLOSE;
		if (msg->step == WH_DIRECT_DATA) {
			link->input_bytes = WH_MSG_TAIL(msg).size;
			wh_copy(link->input, WH_MSG_TAIL(msg));
		}
		pthread_cond_broadcast(&desk->changed);
	}
}

void wh_desk_init(struct wh_desk *desk, struct wh_ipc *ipc, struct wh_desk_hooks hooks)
{
	pthread_condattr_t attributes;

	*desk = (struct wh_desk){ .hooks = hooks, .admin = { ipc, hooks.log, on_link, desk } };
	wh_list_init(&desk->links);
	pthread_mutex_init(&desk->lock, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&desk->changed, &attributes);
	pthread_condattr_destroy(&attributes);
}

void wh_desk_destroy(struct wh_desk *desk)
{
	wh_result_free(&desk->admin.result);
	json_decref(desk->added_status);
	pthread_cond_destroy(&desk->changed);
	pthread_mutex_destroy(&desk->lock);
}

static void flush(struct wh_desk *desk)
{
	struct wh_ipc *ipc = desk->admin.ipc;

	wh_ipc_flush(ipc);
	desk->hooks.wake(desk->hooks.context, ipc->notified);
	ipc->notified = 0;
}

bool wh_desk_pump(struct wh_desk *desk)
{
	pthread_mutex_lock(&desk->lock);

	bool was_busy = desk->admin.busy;

	wh_admin_poll(&desk->admin);
	flush(desk);

	bool is_busy = desk->admin.busy;

	if (was_busy && !is_busy) {
		json_decref(desk->added_status);
		desk->added_status =
			desk->admin.command == WH_COMMAND_STATUS ? json_object() : NULL;
		if (desk->added_status != NULL)
			desk->hooks.add_status(desk->hooks.context, desk->added_status);
		pthread_cond_broadcast(&desk->changed);
	}
	pthread_mutex_unlock(&desk->lock);
	return is_busy;
}

void wh_desk_close(struct wh_desk *desk)
{
	pthread_mutex_lock(&desk->lock);
	desk->closed = true;
	pthread_cond_broadcast(&desk->changed);
	pthread_mutex_unlock(&desk->lock);
}

void wh_desk_begin_stop(struct wh_desk *desk)
{
	pthread_mutex_lock(&desk->lock);
	wh_admin_begin_stop(&desk->admin);
	flush(desk);
	pthread_mutex_unlock(&desk->lock);
}

/* With `added`, it also gives the caller what the main thread has added to a status. */
static struct wh_result call(struct wh_desk *desk, json_t *request, json_t **added)
{
	struct wh_result result = { WH_UNAVAILABLE, "the broker is stopping" };

	pthread_mutex_lock(&desk->lock);
	for (uint64_t turn = desk->turns_given++; turn != desk->turn && !desk->closed;)
		pthread_cond_wait(&desk->changed, &desk->lock);
	if (!desk->closed) {
		desk->admin.terms =
			(struct wh_row_terms){ wh_account_is_open(), wh_account_spare_bytes(),
					       wh_account_held_bytes() };
		wh_admin_begin(&desk->admin, request);
		flush(desk);
	}
	while (desk->admin.busy && !desk->closed)
		pthread_cond_wait(&desk->changed, &desk->lock);
	if (!desk->closed) {
		result = wh_admin_take_result(&desk->admin);
		wh_account_adopt(wh_buffer_counted_bytes(&result.rows), desk->admin.reserved_bytes);
		if (added != NULL) {
			*added = desk->added_status;
			desk->added_status = NULL;
		}
	}
	desk->turn++;
	pthread_cond_broadcast(&desk->changed);
	pthread_mutex_unlock(&desk->lock);
	json_decref(request);
	return result;
}

struct wh_result wh_desk_call(struct wh_desk *desk, json_t *request)
{
	return call(desk, request, NULL);
}

static bool reserve(void *desk, size_t bytes, size_t held_bytes)
{
	return wh_desk_call(desk, json_pack("{ss sI sI}", "command", "reserve", "bytes",
					    (json_int_t)bytes, "held", (json_int_t)held_bytes))
		       .outcome == WH_DONE;
}

static void release(void *desk, size_t bytes)
{
	wh_desk_call(desk, json_pack("{ss sI}", "command", "release", "bytes", (json_int_t)bytes));
}

void wh_desk_open_account(struct wh_desk *desk)
{
	wh_account_open((struct wh_lender){ desk, reserve, release });
}

static json_t *fields_of(struct wh_desk *desk, const char *command)
{
	json_t *added = NULL, *fields = NULL;
	struct wh_result result = call(desk, json_pack("{ss}", "command", command), &added);
	struct wh_reader row = wh_result_rows(&result);

	if (result.row_count == 1) {
		fields = wh_json_value(wh_read_value(&row));
		json_object_update(fields, added);
	}
	json_decref(added);
	wh_result_free(&result);
	return fields;
}

json_t *wh_desk_status(struct wh_desk *desk)
{
	return fields_of(desk, "status");
}

json_t *wh_desk_totals(struct wh_desk *desk)
{
	return fields_of(desk, "totals");
}

json_t *wh_desk_tenants(struct wh_desk *desk)
{
	return fields_of(desk, "tenants");
}

void wh_desk_log(struct wh_desk *desk, const char *format, ...)
{
	char line[LOG_LINE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	desk->hooks.log(wh_text(line));
}

static void send_step(struct wh_desk *desk, struct wh_msg_direct msg, struct wh_bytes data)
{
	WH_SEND_WITH_TAIL(desk->admin.ipc, WH_DIRECT_CORE, WH_MSG_DIRECT_IN, data, msg);
	flush(desk);
}

void wh_desk_link_open(struct wh_desk *desk, struct wh_desk_link *link)
{
	pthread_mutex_lock(&desk->lock);
	link->id = ++desk->last_link;
	link->awaits_taken = link->ended = false;
	link->input_bytes = 0;
	wh_list_append(&desk->links, &link->desk_link);
	send_step(desk, (struct wh_msg_direct){ link->id, WH_DIRECT_OPEN }, wh_text(""));
	pthread_mutex_unlock(&desk->lock);
}

void wh_desk_link_close(struct wh_desk *desk, struct wh_desk_link *link)
{
	pthread_mutex_lock(&desk->lock);
	wh_list_remove(&link->desk_link);
	send_step(desk, (struct wh_msg_direct){ link->id, WH_DIRECT_CLOSE }, wh_text(""));
	pthread_mutex_unlock(&desk->lock);
}

static bool move(struct wh_desk *desk, struct wh_desk_link *link, struct wh_bytes *output,
		 struct wh_writer *input)
{
	if (link->input_bytes > 0) {
		wh_write_bytes(input, wh_bytes_of(link->input, link->input_bytes));
		link->input_bytes = 0;
		send_step(desk, (struct wh_msg_direct){ link->id, WH_DIRECT_ACK }, wh_text(""));
		return true;
	}
	if (output->size == 0 || link->awaits_taken || link->ended)
		return false;

	struct wh_bytes part = wh_bytes_of(output->data, WH_MIN(output->size, WH_DIRECT_BYTES));

	send_step(desk, (struct wh_msg_direct){ link->id, WH_DIRECT_DATA }, part);
	link->awaits_taken = true;
	*output = wh_bytes_from(*output, part.size);
	return true;
}

enum wh_link_news wh_desk_link_move(struct wh_desk *desk, struct wh_desk_link *link,
				    struct wh_bytes *output, struct wh_writer *input)
{
	struct timespec deadline;
	bool moved = false;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec++;
	pthread_mutex_lock(&desk->lock);
	while (!desk->closed) {
		moved = move(desk, link, output, input);
		if (moved || link->ended ||
		    pthread_cond_timedwait(&desk->changed, &desk->lock, &deadline) == ETIMEDOUT)
			break;
	}

	enum wh_link_news otherwise = link->ended || desk->closed ? WH_LINK_ENDED : WH_LINK_SILENT;

	pthread_mutex_unlock(&desk->lock);
	return moved ? WH_LINK_MOVED : otherwise;
}
