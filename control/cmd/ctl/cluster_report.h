/* The text form of cluster_status. */
#pragma once

#include <jansson.h>

void wh_ctl_cluster_report(const json_t *status);
