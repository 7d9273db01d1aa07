/* What the listings show, under rabbitmqctl's column names. */
#pragma once

#include "control/admin/mail.h"
#include "control/core/control.h"

/* "<wirehare.ID>", which stands where RabbitMQ shows an Erlang process. */
#define WH_PID_BYTES 32

/* What a row is about. Only the parts that belong to its listing are set. Owner: the caller. */
struct wh_subject {
	const struct wh_queue *queue;
	const struct wh_mail_answer *counts;
	const struct wh_connection *connection;
	struct wh_stream_figures figures;
	const struct wh_control_channel *channel;
	const struct wh_subscription *subscription;
	const struct wh_exchange *exchange;
	const struct wh_binding *binding;
};

/* Constant, so any thread may read the names. Only control calls `write`. */
struct wh_column {
	const char *name;
	void (*write)(struct wh_writer *writer, const struct wh_subject *subject);
	bool by_default;
};

/* The columns of a listing, up to one without a name. NULL for any other command. */
const struct wh_column *wh_columns_of(enum wh_command command);

/* Whether any of these columns of the connections comes from their data cores. */
bool wh_columns_need_figures(uint64_t chosen);

struct wh_bytes wh_pid_of(wh_id id, char pid[WH_PID_BYTES]);

void wh_write_status(struct wh_writer *writer, const struct wh_control *control);
