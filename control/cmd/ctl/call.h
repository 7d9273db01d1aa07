/* One request and its answer on the admin socket, a Unix socket. The client sends one line:
 *
 *     {"command":"list_queues","arguments":["name","messages_ready"]}
 *
 * Options that were given are further members, such as "vhost" and "if_empty" (see request.c). An
 * import also has the "document".
 *
 * The broker, which alone knows the commands and columns, sends one of these and closes:
 *
 *     {"columns":["name",...],"rows":[{"name":"q",...},...]}
 *     {"fields":{"version":"0.1.0",...}}
 *     {"message":"text"}                  this and a listing may have "warnings":["text",...]
 *     {"explanation":{...}}               as control/mgmt/queue_tools/explain.h has it
 *     {"resume":[...]}                    send the request again, with this added
 *     {"document":{...}}                  an export
 *     {"error":"text","usage":true}       usage: the request itself is at fault
 *     {"error":"text","status":67}        where rabbitmqctl has an exit status of its own
 *
 * Only a capture goes on after the answer, as control/cmd/common/capture_protocol.h describes. */
#pragma once

#include "control/cmd/ctl/answer.h"

/* Fills in the answer, which the caller frees, or prints why there is none and returns false. Gives
 * up once the broker has been silent for `timeout_s`. `document` is empty, or JSON on one line that
 * becomes the request's "document". */
bool wh_ctl_rpc(const char *socket_path, const json_t *request, struct wh_bytes document,
		unsigned timeout_s, struct wh_ctl_answer *answer);

/* The same without a word about a failure, for a broker that may be starting again. */
bool wh_ctl_rpc_quietly(const char *socket_path, const json_t *request, unsigned timeout_s,
			struct wh_ctl_answer *answer);

/* The same for a capture. Returns the answer or NULL. With an answer it sets `fd` to the socket,
 * from which the caller reads what follows, and which the caller closes. */
json_t *wh_ctl_rpc_keep_open(const char *socket_path, const json_t *request, unsigned timeout_s,
			     int *fd);
