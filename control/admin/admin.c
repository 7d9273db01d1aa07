#include "control/admin/admin.h"

#include "control/admin/command.h"
#include "control/admin/job/columns.h"

void wh_admin_begin(struct wh_admin *admin, const json_t *request)
{
	uint8_t buffer[WH_PARAMETERS_BYTES_MAX];
	struct wh_writer parameters = wh_writer_of(buffer, sizeof(buffer));
	struct wh_result *result = &admin->result;
	struct wh_mail_command mail;

	wh_result_free(result);
	*result = (struct wh_result){ WH_DONE };
	admin->reserved_bytes = 0;
	if (!wh_command_encode(request, &mail, &parameters, result))
		return;
	for (; result->column_count < mail.column_count; result->column_count++)
		result->columns[result->column_count] =
			wh_columns_of(mail.command)[mail.columns[result->column_count]].name;
	mail.terms = admin->terms;
	admin->busy = true;
	admin->command = mail.command;
	WH_SEND_WITH_TAIL(admin->post, admin->post->control, WH_MAIL_COMMAND,
			  wh_written(&parameters), mail);
	wh_post_flush(admin->post);
}

void wh_admin_begin_stop(struct wh_admin *admin)
{
	json_t *request = json_pack("{ss}", "command", "stop");

	wh_admin_begin(admin, request);
	json_decref(request);
}

static void on_row(struct wh_result *result, struct wh_bytes row)
{
	if (!wh_result_is_good(result) || row.size == 0)
		return;
	wh_buffer_add(&result->rows, row);
	result->row_count++;
	if (result->rows.failed)
		wh_result_lack_room(result);
}

static void on_done(struct wh_admin *admin, const struct wh_mail_done *done)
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

static void handle_mail(void *context, unsigned sender, const struct wh_mail *mail)
{
	struct wh_admin *admin = context;
	struct wh_bytes body = wh_bytes_of(wh_mail_body(mail), mail->body_bytes);

	(void)sender;
	if (mail->type == WH_MAIL_LOG)
		admin->log(body);
	else if (mail->type == WH_MAIL_ROW)
		on_row(&admin->result, body);
	else if (mail->type == WH_MAIL_LINK)
		admin->on_link(admin->context, wh_mail_body(mail));
	else
		on_done(admin, wh_mail_body(mail));
}

void wh_admin_poll(struct wh_admin *admin)
{
	wh_post_drain(admin->post, handle_mail, admin);
	wh_post_flush(admin->post);
}

struct wh_result wh_admin_take_result(struct wh_admin *admin)
{
	struct wh_result result = admin->result;

	admin->result = (struct wh_result){ WH_DONE };
	return result;
}
