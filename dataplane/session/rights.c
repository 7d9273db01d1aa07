/* Permissions are patterns, which only control matches. A session asks it about each exchange at
 * the first publish, and remembers the answer until the permissions change. */
#include "dataplane/session/private.h"

#define WRITABLE_MAX 4096

void wh_session_forget_rights(struct wh_session *session)
{
	wh_idmap_clear(&session->rights.writable, session->core->heap);
	wh_heap_free(session->core->heap, (void *)session->rights.user.data);
}

void wh_sessions_rights(struct wh_sessions *sessions, const struct wh_mail_rights *mail)
{
	struct wh_session *session = wh_idmap_get(&sessions->sessions, mail->session);
	struct wh_bytes user = WH_MAIL_TAIL(mail);

	if (session == NULL)
		return;

	uint8_t *name = wh_heap_alloc(sessions->heap, user.size);

	/* A publish that repeats the one before is not looked at otherwise. */
	if (session->host != NULL)
		sessions->routes->version++;
	wh_session_forget_rights(session);
	wh_copy(name, user);
	session->host = wh_idmap_get(&sessions->routes->hosts, mail->host);
	session->rights = (struct wh_rights){ .user = wh_bytes_of(name, user.size),
					      .writes_all = mail->writes_all,
					      .impersonates = mail->impersonates };
}

void wh_channel_may_publish(struct wh_channel *channel, struct wh_bytes payload)
{
	struct wh_session *session = channel->session;
	struct wh_reader route = wh_reader_of(wh_bytes_from(payload, WH_PUBLISH_ROUTE_AT));
	struct wh_bytes name = wh_read_shortstr(&route);

	if (session->phase != WH_PHASE_OPEN)
		return;

	struct wh_destination *exchange = wh_destination_named(&session->host->exchanges, name);

	wh_session_unpark(session, WH_PARKED_FOR_CONTROL);
	if (exchange == NULL) {
		wh_target_refuse_missing(channel, name);
		return;
	}
	if (session->rights.writable.count == WRITABLE_MAX)
		wh_idmap_clear(&session->rights.writable, session->core->heap);
	wh_idmap_put(&session->rights.writable, session->core->heap, exchange->id, session);
	wh_publish_method(channel, payload);
}
