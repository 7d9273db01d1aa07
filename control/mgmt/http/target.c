/* Parses a request's target (RFC 9112 3.2). libmicrohttpd would decode the path as a whole, after
 * which %2F could not be told from a slash, nor %00 from the end. */

#include "control/mgmt/http/request.h"

static int hex_digit(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	digit |= 'a' - 'A';
	return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

int wh_http_unescape(const char *text)
{
	if (text[0] != '%' || hex_digit(text[1]) < 0 || hex_digit(text[2]) < 0)
		return -1;
	return hex_digit(text[1]) * 16 + hex_digit(text[2]);
}

static bool decode(char *text, char plus, struct wh_bytes *decoded)
{
	uint8_t *to = (uint8_t *)text;

	for (const char *from = text; *from != '\0'; from++) {
		if (*from != '%') {
			*to++ = (uint8_t)(*from == '+' ? plus : *from);
			continue;
		}
		if (wh_http_unescape(from) < 0)
			return false;
		*to++ = (uint8_t)wh_http_unescape(from);
		from += 2;
	}
	*to = '\0';
	*decoded = wh_bytes_of(text, (size_t)(to - (uint8_t *)text));
	return true;
}

static bool badly_encoded(struct wh_http_request *request)
{
	return wh_http_bad_request(request,
				   "a %% in the URL is not followed by two hexadecimal digits");
}

static bool read_query(struct wh_http_request *request, char *query)
{
	while (query != NULL && *query != '\0') {
		if (request->parameter_count == WH_HTTP_PARAMETERS_MAX)
			return wh_http_bad_request(request, "the URL has more than %d parameters",
						   WH_HTTP_PARAMETERS_MAX);

		struct wh_http_parameter *parameter =
			&request->parameters[request->parameter_count++];
		char *value = strsep(&query, "&"), *name = strsep(&value, "=");

		parameter->value = wh_text("");
		if (!decode(name, ' ', &parameter->name) ||
		    (value != NULL && !decode(value, ' ', &parameter->value)))
			return badly_encoded(request);
	}
	return true;
}

bool wh_http_read_target(struct wh_http_request *request, char *target)
{
	char *path = strsep(&target, "?");

	if (*path++ != '/')
		return wh_http_bad_request(request, "the path must start with /");
	while (path != NULL && *path != '\0') {
		if (request->segment_count == WH_HTTP_SEGMENTS_MAX)
			return wh_http_not_found(request);
		if (!decode(strsep(&path, "/"), '+', &request->segments[request->segment_count++]))
			return badly_encoded(request);
	}
	return read_query(request, target);
}
