#include "control/meta/topic_permission.h"

#include <ctype.h>
#include <stdio.h>

#include "control/meta/persist.h"

/* The first byte is always escaped, since it could complete earlier syntax, as "2" does "a{". */
static void write_escaped(struct wh_writer *pattern, struct wh_bytes name)
{
	for (size_t at = 0; at < name.size; at++) {
		char escape[sizeof("\\xff")];

		if (at > 0 && isascii(name.data[at]) && isalnum(name.data[at])) {
			wh_write_number(pattern, name.data[at], 1);
		} else {
			snprintf(escape, sizeof(escape), "\\x%02x", name.data[at]);
			wh_write_bytes(pattern, wh_text(escape));
		}
	}
}

/* Writes the variable or the byte at the start of `text`. Returns the number of bytes consumed. */
static size_t expand_next(struct wh_writer *pattern, struct wh_bytes text, struct wh_bytes table)
{
	static const struct {
		const char *name, *field;
	} variables[] = { { "{username}", "user" }, { "{vhost}", "vhost" } };

	for (size_t at = 0; at < WH_COUNT_OF(variables); at++) {
		if (wh_bytes_start_with(text, wh_text(variables[at].name))) {
			write_escaped(pattern, wh_field(table, variables[at].field));
			return strlen(variables[at].name);
		}
	}
	wh_write_number(pattern, text.data[0], 1);
	return 1;
}

struct wh_pattern *wh_topic_pattern_compile(struct wh_heap *heap, struct wh_bytes table,
					    enum wh_access_kind access,
					    char problem[WH_PATTERN_ERROR_BYTES])
{
	uint8_t buffer[WH_PATTERN_BYTES_MAX];
	struct wh_writer pattern = wh_writer_of(buffer, sizeof(buffer));
	struct wh_bytes text = wh_field(table, wh_access_names[access]);

	/* As in RabbitMQ, the empty pattern allows only the empty key. */
	if (text.size == 0)
		text = wh_text("^$");
	while (text.size > 0)
		text = wh_bytes_from(text, expand_next(&pattern, text, table));
	if (!pattern.failed)
		return wh_pattern_compile(heap, wh_written(&pattern), problem);
	snprintf(problem, WH_PATTERN_ERROR_BYTES,
		 "with the names filled in, it is longer than %d bytes", WH_PATTERN_BYTES_MAX);
	return NULL;
}

struct wh_topic_permission *wh_topic_permission_find(const struct wh_user *user,
						     const struct wh_vhost *vhost,
						     struct wh_bytes exchange)
{
	const struct wh_namemap *by_exchange = wh_idmap_get(&user->topic_permissions, vhost->id);
	struct wh_named *named = by_exchange != NULL ? wh_namemap_get(by_exchange, exchange) : NULL;

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_topic_permission, exchange) : NULL;
}

static struct wh_topic_permission *create(struct wh_meta *meta, struct wh_user *user,
					  struct wh_vhost *vhost, struct wh_bytes exchange)
{
	struct wh_namemap *by_exchange = wh_idmap_get(&user->topic_permissions, vhost->id);
	struct wh_topic_permission *permission =
		wh_heap_alloc(meta->heap, sizeof(*permission) + exchange.size);

	if (by_exchange == NULL) {
		by_exchange = wh_heap_alloc(meta->heap, sizeof(*by_exchange));
		*by_exchange = (struct wh_namemap){ .secret = meta->base->settings.secret };
		wh_idmap_put(&user->topic_permissions, meta->heap, vhost->id, by_exchange);
	}
	*permission = (struct wh_topic_permission){
		.exchange.name = wh_bytes_of(permission->storage, exchange.size),
		.user = user,
		.vhost = vhost,
	};
	wh_copy(permission->storage, exchange);
	wh_namemap_add(by_exchange, meta->heap, &permission->exchange);
	wh_registry_add(&meta->topic_permissions, &permission->registry_link);
	return permission;
}

void wh_topic_permission_put(struct wh_meta *meta, struct wh_user *user, struct wh_vhost *vhost,
			     struct wh_bytes table, uint64_t store_id)
{
	struct wh_bytes exchange = wh_field(table, "exchange");
	struct wh_topic_permission *permission = wh_topic_permission_find(user, vhost, exchange);
	char problem[WH_PATTERN_ERROR_BYTES];

	if (permission == NULL)
		permission = create(meta, user, vhost, exchange);
	wh_meta_record_put(meta, &permission->record, WH_META_TOPIC_PERMISSION, table, store_id);
	wh_pattern_free(permission->write);
	wh_pattern_free(permission->read);
	permission->write = wh_topic_pattern_compile(meta->heap, table, WH_WRITE, problem);
	permission->read = wh_topic_pattern_compile(meta->heap, table, WH_READ, problem);
}

void wh_topic_permission_delete(struct wh_meta *meta, struct wh_topic_permission *permission)
{
	struct wh_idmap *by_vhost = &permission->user->topic_permissions;
	struct wh_namemap *by_exchange = wh_idmap_get(by_vhost, permission->vhost->id);

	wh_namemap_remove(by_exchange, meta->heap, &permission->exchange);
	if (by_exchange->by_hash.count == 0) {
		wh_idmap_remove(by_vhost, meta->heap, permission->vhost->id);
		wh_heap_free(meta->heap, by_exchange);
	}
	wh_pattern_free(permission->write);
	wh_pattern_free(permission->read);
	wh_meta_record_delete(meta, &permission->record);
	wh_registry_remove(&meta->topic_permissions, &permission->registry_link);
	wh_heap_free(meta->heap, permission);
}
