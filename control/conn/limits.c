#include "control/conn/connection.h"

/* So many of each are always allowed, even if a store has brought more topology than fits. */
#define ALWAYS_ADMITTED 16

/* A connection that leaks channels must leave the last of the room to others. */
#define DRAINING_CHANNELS_MAX 64

/* The admin role has few connections, and its commands must work whatever clients have taken. */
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

struct wh_error wh_ctrl_no_memory_error(enum wh_method_id method, const char *plural)
{
	return wh_error_of(WH_RESOURCE_ERROR, method,
			   "no memory is left for more %s: topology has used up its share of "
			   "--memory. Delete queues, exchanges or bindings, close channels or "
			   "connections, or raise --memory",
			   plural);
}
