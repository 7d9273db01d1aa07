/* The commands of RabbitMQ 4.2's tools that wirehare lacks, and what to do instead of each. */
#pragma once

/* For such a command, says that and exits with EX_USAGE. */
void wh_ctl_refuse_unsupported(const char *command);
