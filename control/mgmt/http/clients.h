#pragma once

#include "control/mgmt/http/listing.h"

/* Writes the consumers of the queue whose virtual host and name are the cell's values. */
wh_http_writer wh_http_write_queue_consumers;
