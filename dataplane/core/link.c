#include "dataplane/core/link.h"

struct link {
	struct wh_stream stream;
	struct wh_links *links;
	struct wh_list touched_link;
	uint64_t id;
	bool owes_taken, awaits_taken;
	bool peer_closed, session_closed;
};

static const struct wh_stream_security operator_security = { .is_operator = true };

static void touch(struct wh_stream *stream)
{
	struct link *link = WH_CONTAINER_OF(stream, struct link, stream);

	wh_list_join(&link->links->touched, &link->touched_link);
}

static void close_link(struct wh_stream *stream)
{
	WH_CONTAINER_OF(stream, struct link, stream)->session_closed = true;
	touch(stream);
}

static void abort_link(struct wh_stream *stream)
{
	wh_sendq_clear(&stream->out);
	close_link(stream);
}

static struct wh_stream_figures measure(struct wh_stream *stream)
{
	(void)stream;
	return (struct wh_stream_figures){ 0 };
}

static const struct wh_stream_ops ops = { touch, touch, close_link, abort_link, measure };

void wh_links_init(struct wh_links *links, struct wh_post *post,
		   const struct wh_stream_handler *handler)
{
	*links = (struct wh_links){ post, handler };
	wh_list_init(&links->touched);
}

static void open_link(struct wh_links *links, uint64_t id)
{
	struct link *link = wh_heap_alloc(links->post->heap, sizeof(*link));
	struct wh_endpoint loopback = { { 127, 0, 0, 1 } };

	*link = (struct link){
		.stream = { &ops, .peer = loopback, .local = loopback,
			    .security = &operator_security },
		.links = links,
		.id = id,
	};
	wh_sendq_init(&link->stream.out, links->post->heap);
	wh_list_init(&link->touched_link);
	wh_idmap_put(&links->by_id, links->post->heap, id, link);
	if (!links->handler->opened(links->handler->context, &link->stream))
		close_link(&link->stream);
}

void wh_links_receive(struct wh_links *links, const struct wh_mail_link *mail)
{
	struct link *link = wh_idmap_get(&links->by_id, mail->link);

	if (mail->step == WH_LINK_OPEN)
		open_link(links, mail->link);
	if (link == NULL)
		return;
	link->owes_taken |= mail->step == WH_LINK_DATA;
	link->awaits_taken &= mail->step != WH_LINK_TAKEN;
	link->peer_closed |= mail->step == WH_LINK_CLOSE;
	touch(&link->stream);
	if (link->session_closed)
		return;
	if (mail->step == WH_LINK_DATA)
		links->handler->received(link->stream.owner, WH_MAIL_TAIL(mail));
	else if (mail->step == WH_LINK_CLOSE)
		links->handler->ended(link->stream.owner, WH_STREAM_BROKEN);
}

static void send_data(struct link *link)
{
	struct wh_post *post = link->links->post;
	struct wh_bytes bytes = wh_sendq_peek(&link->stream.out, 0);

	bytes.size = WH_MIN(bytes.size, WH_LINK_BYTES);
	WH_SEND_WITH_TAIL(post, post->admin, WH_MAIL_LINK, bytes,
			  (struct wh_mail_link){ link->id, WH_LINK_DATA });
	wh_sendq_drop(&link->stream.out, bytes.size);
	link->awaits_taken = true;
	if (link->stream.wants_sent && !link->session_closed)
		link->links->handler->sent(link->stream.owner);
}

static void transmit(struct link *link)
{
	struct wh_stream *stream = &link->stream;
	struct wh_post *post = link->links->post;

	if (link->peer_closed)
		wh_sendq_clear(&stream->out);
	if (link->owes_taken && !stream->refuses_input && stream->held_bytes < WH_LINK_BYTES) {
		link->owes_taken = false;
		WH_SEND(post, post->admin, WH_MAIL_LINK,
			(struct wh_mail_link){ link->id, WH_LINK_TAKEN });
	}
	if (!link->awaits_taken && wh_sendq_bytes(&stream->out) > 0)
		send_data(link);
	if (!link->session_closed || wh_sendq_bytes(&stream->out) > 0)
		return;
	WH_SEND(post, post->admin, WH_MAIL_LINK, (struct wh_mail_link){ link->id, WH_LINK_CLOSE });
	wh_idmap_remove(&link->links->by_id, post->heap, link->id);
	wh_heap_free(post->heap, link);
}

void wh_links_transmit(struct wh_links *links)
{
	while (!wh_list_empty(&links->touched))
		transmit(WH_LIST_POP(&links->touched, struct link, touched_link));
}
