/* The setters that the table of options names: see `set` in struct wh_option. Each takes a struct
 * wh_draft. */
#pragma once

typedef const char *wh_setter(void *context, const char *value);

wh_setter wh_set_config, wh_set_listen, wh_set_tls_listen, wh_set_http, wh_set_https,
	wh_set_metrics, wh_set_tls_port, wh_set_tls_verify, wh_set_tls_login, wh_set_broker_cores,
	wh_set_memory, wh_set_message_size, wh_set_disk_free_limit, wh_set_admin_socket,
	wh_set_queue_type;
