/* Lets cases/etcd_driver.py check that drivers/etcd keeps the promises of dataplane/io/etcd.h.
 *
 * The argument is a JSON object of settings. Each line of input is a request, as a JSON object, and
 * each line of output is its answer. A request with `abandon` is submitted and not waited for. At
 * the end of the input, the driver is stopped. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/lib/assert.h"
#include "drivers/etcd/etcd.h"
#include "drivers/host/host.h"

static struct wh_doorbell doorbell;
static struct wh_etcd_request request;

static const char *text_of(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name));
}

static void submit(struct wh_etcd *etcd, const json_t *order)
{
	request.op = (enum wh_etcd_op)json_integer_value(json_object_get(order, "op"));
	snprintf(request.expected, sizeof(request.expected), "%s", text_of(order, "expected"));
	snprintf(request.desired, sizeof(request.desired), "%s", text_of(order, "desired"));
	etcd->ops->submit(etcd, &request);
}

static void print_answer(struct wh_etcd *etcd)
{
	while (!etcd->ops->poll(etcd)) {
		wh_doorbell_arm(&doorbell);
		wh_doorbell_wait(&doorbell, NULL, 0,
				 wh_etcd_needs_poll(etcd) ? 0 : 3600 * WH_SECOND_US);
	}
	WH_ASSERT(!etcd->ops->poll(etcd));

	json_t *answer = request.is_answered ? json_pack("[sb]", request.record, request.is_alive)
					     : json_string(request.error);

	json_dumpf(answer, stdout, JSON_ENCODE_ANY);
	json_decref(answer);
	putchar('\n');
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static char line[4 * WH_ETCD_TEXT_BYTES];
	json_t *given = argc == 2 ? json_loads(argv[1], 0, NULL) : NULL;
	const struct wh_etcd_settings settings = {
		.endpoints = text_of(given, "endpoints"),
		.cluster_name = text_of(given, "cluster_name"),
		.node_name = text_of(given, "node_name"),
		.ca_file = text_of(given, "ca_file"),
		.certificate_file = text_of(given, "certificate_file"),
		.key_file = text_of(given, "key_file"),
		.user = text_of(given, "user"),
		.password_file = text_of(given, "password_file"),
		.doorbell = &doorbell,
	};

	WH_ASSERT(given != NULL && wh_doorbell_open(&doorbell) == 0);

	struct wh_etcd *etcd = wh_etcd_start(&settings, line, sizeof(line));

	if (etcd == NULL) {
		fprintf(stderr, "%s\n", line);
		json_decref(given);
		return EXIT_FAILURE;
	}
	while (fgets(line, sizeof(line), stdin) != NULL) {
		json_t *order = json_loads(line, 0, NULL);

		submit(etcd, order);
		if (json_object_get(order, "abandon") == NULL)
			print_answer(etcd);
		json_decref(order);
	}
	wh_etcd_stop(etcd);
	json_decref(given);
	return EXIT_SUCCESS;
}
