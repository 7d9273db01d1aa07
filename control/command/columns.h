/* What the listings show, under rabbitmqctl's column names where it has them. */
#pragma once

#include "control/command/msg.h"
#include "control/conn/connection.h"

/* "<wirehare.ID>", which stands where RabbitMQ shows an Erlang process. */
#define WH_PID_BYTES 32

/* What a row is about. Only the parts that belong to its listing are set. Owner: the caller. */
struct wh_row_ctx {
	const struct wh_job *job;
	const struct wh_meta_queue *queue;
	const struct wh_ctrl_conn *connection;
	const struct wh_ctrl_channel *channel;
	const struct wh_ctrl_consumer *consumer;
	const struct wh_exchange *exchange;
	const struct wh_binding *binding;
	const struct wh_policy *policy;
	const struct wh_peek_entry *entry;
	const struct wh_tenant *tenant;
	struct wh_bytes record;
	const struct wh_stats *stats; /* for the columns that come from a data core */
	const struct wh_lcore_stats *totals;
};

/* Constant, so any thread may read the names. Only control calls `write`. */
struct wh_column {
	const char *name;
	void (*write)(struct wh_writer *writer, const struct wh_row_ctx *row);
	enum {
		WH_FROM_CONTROL,
		WH_FROM_CORE,
	} source;
};

/* The columns of a command's rows, up to one without a name. */
const struct wh_column *wh_columns_of(enum wh_command command);

struct wh_bytes wh_pid_of(wh_id id, char pid[WH_PID_BYTES]);

/* status.c: each of these writes a table, which is the only column of its command's only row. */
void wh_write_status(struct wh_writer *writer, const struct wh_row_ctx *row);
void wh_write_totals(struct wh_writer *writer, const struct wh_row_ctx *row);

/* tenants.c, likewise. */
void wh_write_tenants(struct wh_writer *writer, const struct wh_row_ctx *row);
