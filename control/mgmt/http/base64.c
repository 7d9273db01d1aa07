#include "control/mgmt/http/base64.h"

#include <openssl/evp.h>

void wh_http_encode_base64(struct wh_buffer *out, struct wh_bytes bytes)
{
	if (wh_buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1))
		out->size +=
			(size_t)EVP_EncodeBlock(out->data + out->size, bytes.data, (int)bytes.size);
}

bool wh_http_decode_base64(struct wh_buffer *out, struct wh_bytes text)
{
	/* OpenSSL takes a hyphen for the end of a PEM block, and would drop the rest. */
	if (memchr(text.data, '-', text.size) != NULL)
		return false;
	if (!wh_buffer_reserve(out, text.size + 1))
		return true;

	EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
	uint8_t *to = out->data + out->size;
	int most = 0, rest = 0;

	if (context == NULL) {
		out->failed = true;
		return true;
	}
	EVP_DecodeInit(context);

	bool valid = EVP_DecodeUpdate(context, to, &most, text.data, (int)text.size) >= 0 &&
		     EVP_DecodeFinal(context, to + most, &rest) >= 0;

	EVP_ENCODE_CTX_free(context);
	out->size += valid ? (size_t)most + (size_t)rest : 0;
	return valid;
}
