/* One exchange on the admin socket, a Unix stream socket. The client sends one line:
 *
 *     {"command":"list_queues","arguments":["name","messages_ready"]}
 *
 * The broker, which alone knows the commands and columns, sends one of these and closes:
 *
 *     {"columns":["name",...],"rows":[{"name":"q",...},...]}
 *     {"fields":{"version":"0.1.0",...}}
 *     {"message":"text"}
 *     {"error":"text","usage":true}       usage: the request itself is at fault
 *
 * Only a capture goes on after that, as capture_stream.h describes.
 */
#pragma once

#include <jansson.h>

/* Returns the answer, which the caller owns, or says why there is none and returns NULL. It gives
 * up once the broker has been silent for `timeout_s`. With `rest`, an answer comes with the socket,
 * to read what follows it and to close. */
json_t *wh_ctl_call(const char *socket_path, const json_t *request, unsigned timeout_s, int *rest);
