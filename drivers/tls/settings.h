/* The operator's TLS settings. */
#pragma once

#include "dataplane/lib/macros.h"

#define WH_AMQPS_PORT 5671
#define WH_TLS_INTERMEDIATES_DEFAULT 10

enum wh_tls_verify {
	WH_TLS_VERIFY_NONE,
	WH_TLS_VERIFY_OPTIONAL, /* a client's certificate is checked if it has one */
	WH_TLS_VERIFY_REQUIRED,
};

/* The part of a client's certificate that names its user. */
enum wh_tls_login {
	WH_TLS_LOGIN_DISTINGUISHED_NAME,
	WH_TLS_LOGIN_COMMON_NAME,
	WH_TLS_LOGIN_NONE, /* so EXTERNAL is not offered */
};

/* Owner: whoever holds the value. */
struct wh_tls_settings {
	const char *certificate_file; /* NULL for no TLS */
	const char *key_file, *key_password, *ca_file;
	enum wh_tls_verify verify;
	enum wh_tls_login login_from;
	bool refuses_1_2, refuses_1_3;
	const char *const *ciphers; /* the allowed ciphers, ending in NULL; NULL for all */
	uint64_t intermediates_max; /* between a client's certificate and a trusted one */
};
