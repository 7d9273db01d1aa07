/* What the admin thread and control say to each other. One command runs at a time. */
#pragma once

#include "dataplane/mail/mail.h"

enum wh_admin_mail_type {
	WH_MAIL_COMMAND = WH_MAIL_ADMIN_FIRST,
	WH_MAIL_ROW, /* the body is a field table, by column name */
	WH_MAIL_DONE,
	WH_MAIL_LOG, /* the body is one line */
};

enum wh_command {
	WH_COMMAND_LIST_QUEUES,
	WH_COMMAND_LIST_CONNECTIONS,
	WH_COMMAND_LIST_CHANNELS,
	WH_COMMAND_LIST_CONSUMERS,
	WH_COMMAND_LIST_EXCHANGES,
	WH_COMMAND_LIST_BINDINGS,
	WH_COMMAND_STATUS,
	WH_COMMAND_PURGE_QUEUE,
	WH_COMMAND_DELETE_QUEUE,
	WH_COMMAND_CLOSE_CONNECTION,
	WH_COMMAND_STOP, /* closes every connection, and then the store */
};

/* Owner: that of the mail. */
struct wh_mail_command {
	enum wh_command command;
	uint64_t columns;      /* a bit for each of the listing's */
	struct wh_name target; /* the queue, or the connection's name or pid */
	bool if_empty, if_unused;
	char reason[WH_SHORTSTR_MAX + 1];
};

/* Owner: that of the mail. */
struct wh_mail_done {
	bool not_found, not_empty, in_use;
	uint64_t messages; /* that were purged or deleted */
};
