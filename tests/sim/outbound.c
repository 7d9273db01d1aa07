/* Publishing, and the confirms that answer it. */
#include "dataplane/message/message.h"
#include "tests/sim/client.h"
#include "tests/sim/content.h"

#define UNSENT_BYTES_MAX (256 * WH_KIB)
#define UNFINISHED_BYTES_MAX (1000 * WH_KIB)

static size_t published_bytes;

size_t outbound_draw_body_bytes(void)
{
	if (published_bytes >= run.plan.publish_bytes)
		return draw(100);
	if (!chance(run.plan.large_bodies))
		return draw_magnitude(11);

	/* Sizes at which the broker handles a body differently. */
	size_t edge = PICK(WH_FRAME_MAX_LOWEST, WH_SMALL_CONTENT_MAX, 2 * WH_SMALL_CONTENT_MAX);

	if (chance(40))
		return edge - 20 + draw(24);
	return draw(chance(80) ? 4 * WH_SMALL_CONTENT_MAX : CONTENT_BODY_BYTES_MAX);
}

bool outbound_has_room(const struct channel *channel)
{
	return channel->out.unfinished == NULL &&
	       wh_transport_unsent_bytes(channel->client->transport) < UNSENT_BYTES_MAX;
}

/* The broker limits the total size of a connection's unfinished messages. */
static bool may_stop(const struct client *client)
{
	size_t bytes = 0;

	for (unsigned at = 0; at < client->channel_count; at++) {
		if (client->channels[at].out.unfinished != NULL)
			bytes += client->channels[at].out.unfinished->body_bytes;
	}
	return bytes <= UNFINISHED_BYTES_MAX;
}

/* Stopping between body frames lets other channels interleave. Not when memory is short: as in
 * RabbitMQ, a blocked publish would hold up the rest of this body, and so its memory. */
void outbound_continue(struct channel *channel)
{
	struct outbound *out = &channel->out;
	struct wh_bytes body = content_body(out->unfinished);

	while (out->body_sent < body.size) {
		size_t most = channel->client->frame_max - WH_FRAME_OVERHEAD;
		size_t size = WH_MIN(body.size - out->body_sent, most);

		if (!run.plan.short_of_memory && chance(3) && may_stop(channel->client))
			return;
		if (chance(5))
			size = 1 + draw(size);
		client_send_frame(channel->client, WH_FRAME_BODY, channel->number,
				  wh_bytes_of(body.data + out->body_sent, size));
		out->body_sent += size;
	}
	out->unfinished = NULL;
}

struct message *outbound_publish(struct channel *channel, struct queue *queue, size_t body_bytes)
{
	struct message *message = oracle_publish(channel->incarnation, queue);

	message->body_bytes = body_bytes;
	if (queue->kind == WORK_QUEUE && chance(5))
		message->header_bytes = draw(CONTENT_HEADER_BYTES_MAX);
	published_bytes += body_bytes;
	messages_add(&channel->out.published, message);
	TRACE("client %u.%u publishes message %lu of %zu bytes", channel->client->number,
	      channel->number, message->id, body_bytes);
	channel_send(channel,
		     (struct wh_method){ WH_BASIC_PUBLISH, .routing_key = wh_text(queue->name),
					 .mandatory = queue->kind != SCRATCH_QUEUE });
	client_send_header(channel->client, channel->number, content_properties(message),
			   body_bytes);
	channel->out.unfinished = message;
	channel->out.body_sent = 0;
	outbound_continue(channel);
	return message;
}

void outbound_on_confirm(struct channel *channel, const struct wh_method *ack)
{
	struct outbound *out = &channel->out;
	struct message **published = out->published.at;
	size_t complete = out->published.count - (out->unfinished != NULL);

	EXPECT(out->confirms && ack->delivery_tag >= 1 && ack->delivery_tag <= complete,
	       "client %u.%u got a confirm for publish %lu of %zu", channel->client->number,
	       channel->number, ack->delivery_tag, complete);
	oracle_confirmed(published[ack->delivery_tag - 1]);
	for (size_t at = out->unconfirmed; ack->multiple && at < ack->delivery_tag; at++) {
		if (!published[at]->confirmed)
			oracle_confirmed(published[at]);
	}
	while (out->unconfirmed < complete && published[out->unconfirmed]->confirmed)
		out->unconfirmed++;
}
