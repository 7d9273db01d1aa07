#include "control/mgmt/queue_tools/transfer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

enum fate {
	PENDING,
	CONFIRMED,
	REFUSED
};

bool wh_transfer_refuse(struct wh_transfer *transfer, const char *reason)
{
	if (wh_result_is_good(transfer->result))
		wh_result_fail(transfer->result, WH_REFUSED, "%s", reason);
	return false;
}

static struct wh_client *connect_client(const struct wh_transfer *transfer, struct wh_error *error)
{
	return wh_client_open(transfer->from.desk, NULL, wh_json_bytes(transfer->from.vhost),
			      error);
}

static bool open_clients(struct wh_transfer *transfer)
{
	struct wh_error error;
	uint64_t chance;

	if (getrandom(&chance, sizeof(chance), 0) != sizeof(chance))
		return wh_transfer_refuse(transfer, "there is no randomness for a name");
	snprintf(transfer->exchange, sizeof(transfer->exchange), "wirehare.move.%016" PRIx64,
		 chance);
	transfer->replay.exchange = wh_text(transfer->exchange);

	struct wh_method declare = { WH_EXCHANGE_DECLARE, .exchange = transfer->replay.exchange,
				     .type = wh_text("fanout"), .auto_delete = true };
	struct wh_method bind = { WH_QUEUE_BIND, .queue = transfer->replay.queue,
				  .exchange = transfer->replay.exchange };

	transfer->taker = connect_client(transfer, &error);
	transfer->giver = transfer->taker != NULL ? connect_client(transfer, &error) : NULL;
	return (transfer->giver != NULL &&
		wh_client_call(transfer->giver, &declare, NULL, &error) &&
		wh_client_call(transfer->giver, &bind, NULL, &error)) ||
	       wh_transfer_refuse(transfer, error.text);
}

void wh_transfer_end(struct wh_transfer *transfer)
{
	struct wh_method delete = { WH_EXCHANGE_DELETE, .exchange = transfer->replay.exchange };
	struct wh_error error;

	wh_client_close(transfer->giver);
	if (transfer->giver != NULL)
		wh_client_call(transfer->taker, &delete, NULL, &error);
	wh_client_close(transfer->taker);
}

/* Returns how many copies are on their way. */
static size_t copy_batch(struct wh_transfer *transfer, size_t count)
{
	struct wh_client_message message;
	struct wh_error error;
	size_t copied = 0;

	wh_client_ask(transfer->taker, wh_json_bytes(transfer->from.name), count);
	while (count-- > 0) {
		if (!wh_client_take(transfer->taker, &message, &error)) {
			wh_transfer_refuse(transfer, error.text);
			transfer->in_doubt += copied;
			return 0;
		}
		if (message.method.id == WH_BASIC_GET_EMPTY) {
			transfer->left = 0;
		} else if (wh_replay_send(&transfer->replay, transfer->giver, &message)) {
			copied++;
		} else {
			wh_transfer_refuse(
				transfer,
				"the next message's properties do not fit in a frame; raise "
				"--frame-max");
			break;
		}
	}
	return copied;
}

/* A return does not say which message it is, so no confirm that follows one is believed. */
static void await_fates(struct wh_transfer *transfer, enum fate *fates, size_t count)
{
	struct wh_method answer;
	struct wh_error error;

	for (size_t pending = count; pending > 0;) {
		if (!wh_client_await_confirm(transfer->giver, &answer, &error)) {
			wh_transfer_refuse(transfer, error.text);
			return;
		}
		if (answer.id == WH_BASIC_RETURN) {
			wh_transfer_refuse(transfer, "the destination was deleted");
			return;
		}
		if (answer.id == WH_BASIC_NACK)
			wh_transfer_refuse(transfer,
					   "the destination is full, or cannot be written to");

		size_t end = WH_MIN(answer.delivery_tag - transfer->settled, count);

		for (size_t at = answer.multiple ? 0 : end - 1; at < end; at++) {
			if (fates[at] != PENDING)
				continue;
			fates[at] = answer.id == WH_BASIC_ACK ? CONFIRMED : REFUSED;
			pending--;
		}
	}
}

void wh_transfer_batch(struct wh_transfer *transfer, size_t wanted)
{
	if (transfer->taker == NULL && !open_clients(transfer))
		return;

	enum fate fates[WH_TRANSFER_BATCH_MAX + 1] = { PENDING };
	size_t count = copy_batch(transfer, wanted);
	struct wh_method ack = { WH_BASIC_ACK, .multiple = true };
	struct wh_error error;

	await_fates(transfer, fates, count);
	for (size_t at = 0; at < count; at++) {
		ack.delivery_tag = ++transfer->settled;
		ack.multiple &= fates[at] == CONFIRMED;
		transfer->in_doubt += fates[at] == PENDING;
		if (fates[at] != CONFIRMED)
			continue;
		transfer->moved++;
		transfer->left--;
		if ((!ack.multiple || fates[at + 1] != CONFIRMED) &&
		    !wh_client_call(transfer->taker, &ack, NULL, &error))
			wh_transfer_refuse(transfer, error.text);
	}
}
