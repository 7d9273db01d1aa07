/* Decides whether there is memory for another connection, channel or consumer. */
#include "control/conn/connection.h"

/* This many of each are always allowed, even if the restored topology alone exceeds its share. */
#define ALWAYS_ADMITTED 16

/* Beyond this many channels a connection gets no extra room, so that a leak cannot take it all. */
#define DRAINING_CHANNELS_MAX 64

/* Direct connections are few, and operators' commands must work however much clients have taken. */
bool wh_ctrl_admits(const struct wh_ctrl_conn *connection, size_t count)
{
	return connection->is_direct || count < ALWAYS_ADMITTED ||
	       wh_admission_allows_draining(connection->conns->meta->admission);
}

bool wh_ctrl_admits_channel(const struct wh_ctrl_conn *connection)
{
	return connection->channels_by_number.count < DRAINING_CHANNELS_MAX
		       ? wh_ctrl_admits(connection, connection->conns->channels.count)
		       : wh_admission_allows_metadata(connection->conns->meta->admission);
}
