#include "control/conn/room.h"

/* So many of each are always allowed, even if a store has brought more topology than fits. */
#define FEW 16

/* A connection that leaks channels must leave the last of the room to others. */
#define DRAINING_CHANNELS_MAX 64

/* The admin role has few connections, and its commands must work whatever clients have taken. */
static bool may_drain(const struct wh_control *control, const struct wh_connection *connection,
		      size_t count)
{
	return connection->is_operator || count < FEW || wh_control_has_room_to_drain(control);
}

bool wh_room_for_connection(const struct wh_control *control,
			    const struct wh_connection *connection)
{
	return may_drain(control, connection, control->open_connections);
}

bool wh_room_for_channel(const struct wh_control *control, const struct wh_connection *connection)
{
	return connection->channels_by_number.count < DRAINING_CHANNELS_MAX
		       ? may_drain(control, connection, control->channels.count)
		       : wh_control_has_room(control);
}

bool wh_room_for_consumer(const struct wh_control *control, const struct wh_connection *connection)
{
	return may_drain(control, connection, control->consumers.count);
}

struct wh_error wh_room_error(enum wh_method_id method, const char *things)
{
	return wh_error_of(WH_RESOURCE_ERROR, method,
			   "no memory is left for more %s: topology has used up its share of "
			   "--memory. Delete queues, exchanges or bindings, close channels or "
			   "connections, or raise --memory",
			   things);
}
