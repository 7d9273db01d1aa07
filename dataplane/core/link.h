/* A third transport, by mail, which gives the admin role sessions of its own. */
#pragma once

#include "dataplane/base/idmap.h"
#include "dataplane/base/list.h"
#include "dataplane/mail/mail.h"

/* Owner: one data core. */
struct wh_links {
	struct wh_post *post;
	const struct wh_stream_handler *handler;
	struct wh_idmap by_id;
	struct wh_list touched;
};

void wh_links_init(struct wh_links *links, struct wh_post *post,
		   const struct wh_stream_handler *handler);

void wh_links_receive(struct wh_links *links, const struct wh_mail_link *mail);
void wh_links_transmit(struct wh_links *links);
