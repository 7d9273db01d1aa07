#include "control/mgmt/http/certificate.h"

#include <gnutls/x509.h>
#include <stdlib.h>

static int read_expiry(struct wh_http_certificate *certificate)
{
	gnutls_x509_crt_t *chain;
	unsigned count;
	int error = gnutls_certificate_get_x509_crt(certificate->credentials, 0, &chain, &count);

	if (error < 0)
		return error;
	certificate->expires_s = INT64_MAX;
	for (unsigned at = 0; at < count; at++) {
		int64_t expires_s = gnutls_x509_crt_get_expiration_time(chain[at]);

		if (expires_s < certificate->expires_s)
			certificate->expires_s = expires_s;
		gnutls_x509_crt_deinit(chain[at]);
	}
	gnutls_free(chain);
	return 0;
}

struct wh_http_certificate *wh_http_certificate_read(const struct wh_http_key_files *files,
						     const char **reason)
{
	struct wh_http_certificate *certificate = calloc(1, sizeof(*certificate));

	if (certificate == NULL ||
	    gnutls_certificate_allocate_credentials(&certificate->credentials) < 0) {
		*reason = gnutls_strerror(GNUTLS_E_MEMORY_ERROR);
		free(certificate);
		return NULL;
	}
	certificate->references = 1;

	int error = gnutls_certificate_set_x509_key_file2(certificate->credentials,
							  files->certificate, files->key,
							  GNUTLS_X509_FMT_PEM, files->password, 0);

	if (error >= 0)
		error = read_expiry(certificate);
	if (error >= 0)
		return certificate;
	*reason = gnutls_strerror(error);
	wh_http_certificate_release(certificate);
	return NULL;
}

void wh_http_certificate_release(struct wh_http_certificate *certificate)
{
	if (certificate == NULL || --certificate->references > 0)
		return;
	gnutls_certificate_free_credentials(certificate->credentials);
	free(certificate);
}
