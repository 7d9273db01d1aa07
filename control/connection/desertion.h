/* A client can die while one of its methods waits for the disk. Its session then cannot end, since
 * what the client sent after that method still counts. But its deliveries and its exclusive queues
 * are wanted by others, so those are released as soon as the wait is seen to be the disk's. */
#pragma once

#include "control/connection/connection.h"

void wh_connection_on_deserted(struct wh_control *control, const struct wh_mail_deserted *mail);
