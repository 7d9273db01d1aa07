/* A client can die while it is blocked, or while one of its methods waits for the disk. Its session
 * then cannot end, since what the client has sent still counts. But its deliveries, its exclusive
 * queues and its place under the limits are wanted by others, so those are released. */
#pragma once

#include "control/conn/connection.h"

void wh_connection_on_peer_gone(struct wh_control *control, const struct wh_msg_peer_gone *msg);
