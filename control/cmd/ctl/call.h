/* One exchange on the admin socket, a Unix stream socket. The client sends one line:
 *
 *     {"command":"list_queues","arguments":["name","messages_ready"]}
 *
 * Where they were given, it also has "vhost", "priority", "apply_to", "description", "tags",
 * "pre_hashed", "if_empty", "if_unused", "count", "bytes", and for an import the "document".
 *
 * The broker, which alone knows the commands and columns, sends one of these and closes:
 *
 *     {"columns":["name",...],"rows":[{"name":"q",...},...]}
 *     {"fields":{"version":"0.1.0",...}}
 *     {"message":"text"}                  it and a listing may have "warnings":["text",...]
 *     {"explanation":{...}}               as control/mgmt/queue_tools/explain.h has it
 *     {"resume":[...]}                    send the request again, with this added
 *     {"document":{...}}                  an export
 *     {"error":"text","usage":true}       usage: the request itself is at fault
 *     {"error":"text","status":67}        where rabbitmqctl has an exit status of its own
 *
 * Only a capture goes on after that, as capture_stream.h describes.
 */
#pragma once

#include "control/cmd/ctl/answer.h"

/* Each fills in or returns the answer, which the caller frees, or says why there is none. It gives
 * up once the broker has been silent for `timeout_s`. */

/* Unless the document is empty, it is JSON on one line and becomes the request's "document". */
bool wh_ctl_ask(const char *socket_path, const json_t *request, struct wh_bytes document,
		unsigned timeout_s, struct wh_ctl_answer *answer);

/* An answer comes with the socket, to read what follows it and to close. */
json_t *wh_ctl_call(const char *socket_path, const json_t *request, unsigned timeout_s, int *rest);
