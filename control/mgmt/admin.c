#include "control/mgmt/admin.h"

#include "control/command/columns.h"
#include "control/mgmt/command.h"
#include "dataplane/lib/assert.h"

void wh_admin_begin(struct wh_admin *admin, const json_t *request)
{
	uint8_t buffer[WH_PARAMETERS_BYTES_MAX];
	struct wh_writer parameters = wh_writer_of(buffer, sizeof(buffer));
	struct wh_result *result = &admin->result;
	struct wh_msg_command msg;

	wh_result_free(result);
	*result = (struct wh_result){ WH_DONE };
	admin->reserved_bytes = 0;
	if (!wh_command_encode(request, &msg, &parameters, result))
		return;
	for (; result->column_count < msg.column_count; result->column_count++)
		result->columns[result->column_count] =
			wh_columns_of(msg.command)[msg.columns[result->column_count]].name;
	msg.terms = admin->terms;
	admin->busy = true;
	admin->command = msg.command;
	WH_SEND_WITH_TAIL(admin->ipc, admin->ipc->control, WH_MSG_COMMAND, wh_written(&parameters),
			  msg);
	wh_ipc_flush(admin->ipc);
}

void wh_admin_begin_stop(struct wh_admin *admin)
{
	json_t *request = json_pack("{ss}", "command", "stop");

	wh_admin_begin(admin, request);
	json_decref(request);
}

static void on_row(struct wh_admin *admin, const struct wh_msg_empty *msg)
{
	struct wh_result *result = &admin->result;
	struct wh_bytes row = WH_MSG_TAIL(msg);

	if (!wh_result_is_good(result) || row.size == 0)
		return;
	wh_buffer_add(&result->rows, row);
	result->row_count++;
	if (result->rows.failed)
		wh_result_lack_room(result);
}

static void on_command_done(struct wh_admin *admin, const struct wh_msg_command_done *done)
{
	admin->busy = false;
	admin->reserved_bytes = done->reserved_bytes;
	admin->result.messages = done->messages;
	if (wh_result_is_good(&admin->result)) {
		admin->result.outcome = done->outcome;
		memcpy(admin->result.text, done->text, sizeof(done->text));
	}
	if (!wh_result_is_good(&admin->result))
		wh_result_free(&admin->result);
}

static void on_log(struct wh_admin *admin, const struct wh_msg_empty *msg)
{
	admin->log(WH_MSG_TAIL(msg));
}

static void on_direct_out(struct wh_admin *admin, const struct wh_msg_direct *msg)
{
	admin->on_link(admin->context, msg);
}

static void handle_msg(void *admin, const struct wh_msg *msg)
{
	switch (msg->type) {
#define TO_MGMT(type, from, body, handler, ...) WH_MSG_CASE(admin, type, body, handler)
#define MSG(...)
#include "dataplane/ipc/msg.def"
	default:
		WH_PANIC("an IPC message that is not for the management thread");
	}
}

void wh_admin_poll(struct wh_admin *admin)
{
	wh_ipc_drain(admin->ipc, handle_msg, admin);
	wh_ipc_flush(admin->ipc);
}

struct wh_result wh_admin_take_result(struct wh_admin *admin)
{
	struct wh_result result = admin->result;

	admin->result = (struct wh_result){ WH_DONE };
	return result;
}
