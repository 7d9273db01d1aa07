/* The methods that set a channel's mode: flow, confirms and transactions. */
#include "control/conn/request.h"

void wh_handle_channel_open(struct wh_request *request)
{
	wh_request_fail(request, WH_CHANNEL_ERROR, "second 'channel.open' seen");
}

void wh_handle_channel_flow(struct wh_request *request)
{
	if (request->method.active)
		wh_request_reply(request);
	else
		wh_request_fail(request, WH_NOT_IMPLEMENTED, "active=false");
}

void wh_handle_confirm_select(struct wh_request *request)
{
	if (request->channel->unacked.is_transactional) {
		wh_request_fail(request, WH_PRECONDITION_FAILED,
				"cannot switch from tx to confirm mode");
		return;
	}
	request->channel->confirms = true;
	wh_ctrl_channel_notify(request->channel, WH_CHANNEL_CONFIRMS, wh_text(""));
	wh_request_reply(request);
}

void wh_handle_tx_select(struct wh_request *request)
{
	if (request->channel->confirms) {
		wh_request_fail(request, WH_PRECONDITION_FAILED,
				"cannot switch from confirm to tx mode");
		return;
	}
	request->channel->unacked.is_transactional = true;
	wh_ctrl_channel_notify(request->channel, WH_CHANNEL_TRANSACTS, wh_text(""));
	wh_request_reply(request);
}

/* For tx.commit and tx.rollback. The data core has already dealt with the publishes. */
void wh_handle_tx_end(struct wh_request *request)
{
	struct wh_ctrl_channel *channel = request->channel;

	if (!channel->unacked.is_transactional) {
		wh_request_fail(request, WH_PRECONDITION_FAILED, "channel is not transactional");
		return;
	}
	wh_unacked_end_tx(&channel->unacked, request->method.id == WH_TX_COMMIT);
	wh_ctrl_channel_run_deferred(channel);
	wh_ctrl_channel_await(channel, &request->completion, wh_request_complete);
}
