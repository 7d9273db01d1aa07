/* READ, SWAP and HOLD as transactions and leases of etcd.
 *
 * In the gateway's JSON, keys and values are base64, 64-bit numbers are strings, and what is false
 * or empty is left out. It ignores fields that it does not know, so a misspelt `compare` would
 * write unconditionally. */
#include <openssl/evp.h>

#include "drivers/etcd/private.h"

/* No call starts later than this after its request did. */
#define REQUEST_US (3500 * WH_MILLISECOND_US)
#define BASE64_BYTES(bytes) (((bytes) + 2) / 3 * 4)

static json_t *base64(const char *text)
{
	uint8_t encoded[BASE64_BYTES(WH_ETCD_TEXT_BYTES) + 1];

	EVP_EncodeBlock(encoded, (const uint8_t *)text, (int)strnlen(text, WH_ETCD_TEXT_BYTES - 1));
	return json_string((const char *)encoded);
}

static json_t *on_key(const char *operation, const char *key)
{
	return json_pack("{s{so}}", operation, "key", base64(key));
}

static json_t *put(const char *key, const char *value, const char *lease)
{
	return json_pack("{s{so so ss*}}", "request_put", "key", base64(key), "value",
			 base64(value), "lease", lease);
}

static json_t *read_both(const struct wh_etcd_client *client)
{
	return json_pack("[oo]", on_key("request_range", client->record_key),
			 on_key("request_range", client->alive_key));
}

static json_t *record_is(const struct wh_etcd_client *client, const char *expected)
{
	bool exists = expected[0] != '\0';

	return json_pack("{so ss ss so}", "key", base64(client->record_key), "result", "EQUAL",
			 "target", exists ? "VALUE" : "CREATE",
			 exists ? "value" : "create_revision",
			 exists ? base64(expected) : json_string("0"));
}

/* A transaction that makes `change`, which it takes, if the record is `expected`. */
static json_t *change_if(const struct wh_etcd_client *client, const char *expected, json_t *change)
{
	json_t *success = read_both(client);

	if (json_array_insert_new(success, 0, change) != 0) {
		json_decref(success);
		return NULL;
	}
	return json_pack("{s[o] so so}", "compare", record_is(client, expected), "success", success,
			 "failure", read_both(client));
}

static const char *text_of(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text != NULL ? text : "";
}

static bool decode_record(struct wh_etcd_client *client, const char *encoded, char *record)
{
	uint8_t decoded[WH_ETCD_TEXT_BYTES + 3];
	size_t length = strlen(encoded);
	const char *fault = "is too long";

	if (length <= BASE64_BYTES(WH_ETCD_TEXT_BYTES)) {
		int size = EVP_DecodeBlock(decoded, (const uint8_t *)encoded, (int)length);

		/* OpenSSL counts the padding. */
		if (size > 0 && length >= 4)
			size -= (encoded[length - 1] == '=') + (encoded[length - 2] == '=');
		if (size <= 0) {
			fault = size == 0 ? "is empty" : "is not base64";
		} else if (memchr(decoded, '\0', (size_t)size) != NULL) {
			fault = "has a zero byte";
		} else if (size < WH_ETCD_TEXT_BYTES) {
			memcpy(record, decoded, (size_t)size);
			record[size] = '\0';
			return true;
		}
	}
	return wh_etcd_fail(client, "the value of %s in etcd %s, so wirehare did not write it",
			    client->record_key, fault);
}

/* Runs a transaction that ends with read_both. `is_ours` tells whether `alive` has our lease. */
static bool transact(struct wh_etcd_client *client, struct wh_etcd_request *request, json_t *body,
		     bool *is_ours)
{
	json_t *answer = wh_etcd_call(client, "kv/txn", body);

	if (answer == NULL)
		return false;

	const json_t *responses = json_object_get(answer, "responses"), *found[2];
	size_t count = json_array_size(responses);
	bool is_valid = count >= 2;

	for (size_t at = 0; is_valid && at < 2; at++) {
		const json_t *range = json_object_get(json_array_get(responses, count - 2 + at),
						      "response_range");

		is_valid = json_is_object(range);
		found[at] = json_array_get(json_object_get(range, "kvs"), 0);
	}
	request->record[0] = '\0';
	if (is_valid) {
		request->is_alive = found[1] != NULL;
		*is_ours = request->is_alive && client->lease[0] != '\0' &&
			   strcmp(text_of(found[1], "lease"), client->lease) == 0;
		is_valid = found[0] == NULL ||
			   decode_record(client, text_of(found[0], "value"), request->record);
	} else {
		wh_etcd_fail(client, "etcd's answer lacks the keys that were asked for");
	}
	json_decref(answer);
	return is_valid;
}

/* Forgets the lease if it has lapsed, which etcd shows by leaving out the TTL. */
static bool renew_lease(struct wh_etcd_client *client)
{
	json_t *answer =
		wh_etcd_call(client, "lease/keepalive", json_pack("{ss}", "ID", client->lease));
	uint64_t seconds;

	if (answer == NULL)
		return false;
	wh_bytes_decimal(wh_text(text_of(answer, "TTL")), &seconds);
	if (seconds == 0)
		client->lease[0] = '\0';
	json_decref(answer);
	return true;
}

static bool grant_lease(struct wh_etcd_client *client)
{
	json_t *answer =
		wh_etcd_call(client, "lease/grant", json_pack("{si}", "TTL", WH_ETCD_LEASE_S));

	if (answer == NULL)
		return false;

	struct wh_bytes id = wh_text(text_of(answer, "ID"));
	uint64_t number;
	bool is_valid = wh_bytes_decimal(id, &number) == id.size && number != 0 &&
			id.size < sizeof(client->lease);

	if (is_valid)
		memcpy(client->lease, id.data, id.size + 1);
	json_decref(answer);
	return is_valid || wh_etcd_fail(client, "etcd granted no lease");
}

/* The record has just been read and is as expected, so a deposed primary never gets here to prolong
 * its lease. The key is put only if it must be, since etcd keeps every revision by default. */
static bool hold(struct wh_etcd_client *client, struct wh_etcd_request *request, bool is_ours)
{
	if (client->lease[0] != '\0' && !renew_lease(client))
		return false;
	if (client->lease[0] != '\0' && is_ours)
		return true;
	if (client->lease[0] == '\0' && !grant_lease(client))
		return false;

	json_t *change = put(client->alive_key, client->settings.node_name, client->lease);

	return transact(client, request, change_if(client, request->expected, change), &is_ours);
}

static bool perform(struct wh_etcd_client *client, struct wh_etcd_request *request)
{
	bool is_ours = false;

	if (request->op == WH_ETCD_SWAP) {
		json_t *change = request->desired[0] != '\0'
					 ? put(client->record_key, request->desired, NULL)
					 : on_key("request_delete_range", client->record_key);

		return transact(client, request, change_if(client, request->expected, change),
				&is_ours);
	}
	if (!transact(client, request, json_pack("{so}", "success", read_both(client)), &is_ours))
		return false;
	if (request->op == WH_ETCD_HOLD && strcmp(request->record, request->expected) == 0)
		return hold(client, request, is_ours);
	return true;
}

void wh_etcd_perform(struct wh_etcd_client *client, struct wh_etcd_request *request)
{
	client->deadline_us = wh_host_now_us() + REQUEST_US;
	request->is_answered = perform(client, request);
	request->error[0] = '\0';
	if (request->is_answered)
		return;
	memcpy(request->error, client->error, sizeof(request->error));
	request->record[0] = '\0';
	request->is_alive = false;
}
