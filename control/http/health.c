/* Health checks. Each asks the broker, so none passes while it is stopping. */
#include <time.h>

#include "control/admin/json.h"
#include "control/http/calls.h"
#include "control/http/handlers.h"

#define DAY_S 86400

/* A check has failed if it has a reason. Takes the details, which may be NULL. */
static void answer(struct wh_http_request *request, const char *reason, json_t *details)
{
	json_t *reply =
		json_pack("{ss ss*}", "status", reason == NULL ? "ok" : "failed", "reason", reason);

	json_object_update_new(reply, details);
	request->status = reason == NULL ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
	wh_emit_json(&request->out, reply);
	json_decref(reply);
}

void wh_http_check_service(struct wh_http_request *request)
{
	json_t *status = wh_http_status(request);

	if (status != NULL)
		answer(request, NULL, NULL);
	json_decref(status);
}

void wh_http_check_alarms(struct wh_http_request *request)
{
	static const char *const kinds[][2] = {
		{ "memory_alarm", "memory" },
		{ "disk_free_alarm", "disk" },
		{ "disk_failing", "disk_failing" },
	};
	json_t *status = wh_http_status(request);

	if (status == NULL)
		return;

	json_t *alarms = json_array();
	bool any = false;

	for (size_t at = 0; at < WH_COUNT_OF(kinds); at++) {
		if (!json_is_true(json_object_get(status, kinds[at][0])))
			continue;
		any = true;
		json_array_append_new(alarms, json_pack("{ss ss}", "node", request->node,
							"resource", kinds[at][1]));
	}
	if (any)
		answer(request, "There are alarms in effect", json_pack("{sO}", "alarms", alarms));
	else
		answer(request, NULL, NULL);
	json_decref(alarms);
	json_decref(status);
}

static bool has(const json_t *array, const json_t *wanted)
{
	for (size_t at = 0; at < json_array_size(array); at++) {
		if (json_equal(json_array_get(array, at), wanted))
			return true;
	}
	return false;
}

/* The different values that the listeners have for a key. NULL if it has failed the request. */
static json_t *of_listeners(struct wh_http_request *request, const char *key)
{
	json_t *status = wh_http_status(request), *values = status != NULL ? json_array() : NULL;
	const json_t *listeners = json_object_get(status, "listeners");

	for (size_t at = 0; at < json_array_size(listeners); at++) {
		json_t *value = json_object_get(json_array_get(listeners, at), key);

		if (!has(values, value))
			json_array_append(values, value);
	}
	json_decref(status);
	request->out.failed |= status != NULL && values == NULL;
	return values;
}

void wh_http_check_port(struct wh_http_request *request)
{
	struct wh_bytes text = request->segments[4];
	uint64_t number;

	if (wh_bytes_decimal(text, &number) != text.size || number == 0 || number > UINT16_MAX) {
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST, "Invalid port");
		return;
	}

	json_t *ports = of_listeners(request, "port"), *port = json_integer((json_int_t)number);

	if (has(ports, port))
		answer(request, NULL, json_pack("{sO}", "port", port));
	else if (ports != NULL)
		answer(request, "No active listener",
		       json_pack("{sO sO}", "missing", port, "ports", ports));
	json_decref(ports);
	json_decref(port);
}

static json_t *protocol_called(struct wh_bytes name)
{
	static const char *const aliases[][2] = {
		{ "amqp091", "amqp" },
		{ "amqp0-9-1", "amqp" },
		{ "amqps", "amqp/ssl" },
		{ "management", "http" },
		{ "prometheus", "http/prometheus" },
	};

	for (size_t at = 0; at < WH_COUNT_OF(aliases); at++) {
		if (wh_bytes_equal(name, wh_text(aliases[at][0])))
			return json_string(aliases[at][1]);
	}
	return wh_json_text(name);
}

void wh_http_check_protocol(struct wh_http_request *request)
{
	json_t *protocols = of_listeners(request, "protocol"), *missing = json_array();

	for (const char *name = (const char *)request->segments[4].data; name != NULL;) {
		size_t length = strcspn(name, ",");
		json_t *protocol = protocol_called(wh_bytes_of(name, length));

		if (!has(protocols, protocol) && json_array_append(missing, protocol) != 0)
			request->out.failed = true;
		json_decref(protocol);
		name = name[length] == ',' ? name + length + 1 : NULL;
	}
	if (protocols != NULL && json_array_size(missing) == 0)
		answer(request, NULL, json_pack("{sO}", "protocols", protocols));
	else if (protocols != NULL)
		answer(request, "No active listener",
		       json_pack("{sO sO}", "missing", missing, "protocols", protocols));
	json_decref(protocols);
	json_decref(missing);
}

/* -1 if it has failed the request. */
static int64_t read_period_s(struct wh_http_request *request)
{
	static const struct {
		const char *name;
		int64_t days;
	} units[] = { { "days", 1 }, { "weeks", 7 }, { "months", 30 }, { "years", 365 } };
	struct wh_bytes text = request->segments[4];
	uint64_t count;

	if (text.size == 0 || wh_bytes_decimal(text, &count) != text.size || count > UINT32_MAX) {
		wh_http_fail(request, MHD_HTTP_BAD_REQUEST, "Invalid number of time units");
		return -1;
	}
	for (size_t at = 0; at < WH_COUNT_OF(units); at++) {
		if (wh_bytes_equal(request->segments[5], wh_text(units[at].name)))
			return (int64_t)count * units[at].days * DAY_S;
	}
	wh_http_fail(request, MHD_HTTP_BAD_REQUEST,
		     "Time unit not recognised. Supported units: days, weeks, months, years.");
	return -1;
}

void wh_http_check_certificates(struct wh_http_request *request)
{
	int64_t period_s = read_period_s(request), expires_s = request->certificate_expires_s;
	json_t *protocols = period_s >= 0 ? of_listeners(request, "protocol") : NULL;
	json_t *secure = json_string("amqp/ssl");

	if (protocols != NULL && expires_s != 0 && expires_s < time(NULL) + period_s)
		answer(request, "Certificates expiring",
		       json_pack("{s[{ss ss}]}", "expired", "node", request->node, "protocol",
				 "https"));
	else if (has(protocols, secure))
		wh_http_fail(request, MHD_HTTP_NOT_IMPLEMENTED,
			     "this check cannot see the certificate of AMQP's TLS listener");
	else if (protocols != NULL)
		answer(request, NULL, NULL);
	json_decref(protocols);
	json_decref(secure);
}
