/* The methods that set how a channel works: flow, confirms and transactions. */
#include "control/conn/request.h"

void wh_handle_channel_flow(struct wh_request *request)
{
	if (request->method.active)
		wh_request_reply(request,
				 &(struct wh_method){ WH_CHANNEL_FLOW_OK, .active = true });
	else
		wh_request_fail(request, WH_NOT_IMPLEMENTED, "active=false");
}

/* A relic of AMQP 0-8 that some clients still send. */
void wh_handle_access_request(struct wh_request *request)
{
	wh_request_reply(request, &(struct wh_method){ WH_ACCESS_REQUEST_OK, .completion = 1 });
}

void wh_handle_confirm_select(struct wh_request *request)
{
	if (request->channel->ledger.transacts) {
		wh_request_fail(request, WH_PRECONDITION_FAILED,
				"cannot switch from tx to confirm mode");
		return;
	}
	request->channel->confirms = true;
	wh_channel_tell_conn(request->control, request->channel, WH_CHANNEL_CONFIRMS, wh_text(""));
	wh_request_reply(request, &(struct wh_method){ WH_CONFIRM_SELECT_OK });
}

void wh_handle_tx_select(struct wh_request *request)
{
	if (request->channel->confirms) {
		wh_request_fail(request, WH_PRECONDITION_FAILED,
				"cannot switch from confirm to tx mode");
		return;
	}
	request->channel->ledger.transacts = true;
	wh_channel_tell_conn(request->control, request->channel, WH_CHANNEL_TRANSACTS, wh_text(""));
	wh_request_reply(request, &(struct wh_method){ WH_TX_SELECT_OK });
}

static void on_tx_ended(struct wh_control *control, struct wh_completion *completion)
{
	struct wh_request *request = wh_request_continue(completion);

	(void)control;
	if (request != NULL)
		wh_request_reply(request, &(struct wh_method){ request->method.id == WH_TX_COMMIT
								       ? WH_TX_COMMIT_OK
								       : WH_TX_ROLLBACK_OK });
}

/* The session has dealt with the publishes before it forwards either. */
void wh_handle_tx_end(struct wh_request *request)
{
	struct wh_control_channel *channel = request->channel;

	if (!channel->ledger.transacts) {
		wh_request_fail(request, WH_PRECONDITION_FAILED, "channel is not transactional");
		return;
	}
	wh_ledger_postpone_end(&channel->ledger, request->method.id == WH_TX_COMMIT);
	wh_channel_proceed(request->control, channel);
	wh_connection_await(request->control, channel->connection, &request->completion,
			    on_tx_ended);
}
