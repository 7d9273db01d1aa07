#include "control/cmd/ctl/threshold.h"

#include <err.h>
#include <sysexits.h>

#include "control/cmd/common/parse.h"
#include "drivers/host/host.h"

#define DISK_RATIO_MAX 1000

bool wh_ctl_sets_threshold(const struct wh_ctl_options *options)
{
	return wh_ctl_command_is(options, "set_vm_memory_high_watermark") ||
	       wh_ctl_command_is(options, "set_disk_free_limit");
}

static bool parse_share_of_ram(const char *text, double highest, uint64_t *bytes)
{
	bool is_zero = text[0] == '0' && text[strspn(text, "0.")] == '\0';
	double ratio = 0;

	if (!is_zero && !wh_parse_ratio(text, highest, &ratio))
		return false;
	*bytes = (uint64_t)(ratio * (double)wh_host_memory_bytes());
	return true;
}

/* rabbitmqctl reads 1G as 1GiB, unlike rabbitmq.conf. It also takes that file's 1Gi. */
static bool parse_size(const char *text, uint64_t *bytes)
{
	return (wh_parse_size(text, bytes) || wh_parse_rabbitmq_size(text, bytes)) &&
	       *bytes <= INT64_MAX;
}

int wh_ctl_add_threshold(json_t *request, const struct wh_ctl_options *options)
{
	bool is_disk = wh_ctl_command_is(options, "set_disk_free_limit");
	bool has_keyword =
		options->argument_count > 0 &&
		strcmp(options->arguments[0], is_disk ? "mem_relative" : "absolute") == 0;
	bool is_share = is_disk == has_keyword;
	uint64_t bytes;

	wh_ctl_expect_arguments(options, 1 + has_keyword, 1 + has_keyword,
				is_disk ? "a size, or mem_relative and a multiple of the RAM"
					: "a fraction of the RAM, or absolute and a size");

	const char *text = options->arguments[has_keyword];

	if (is_share ? parse_share_of_ram(text, is_disk ? DISK_RATIO_MAX : 1, &bytes)
		     : parse_size(text, &bytes)) {
		json_object_set_new(request, "bytes", json_integer((json_int_t)bytes));
		return EX_OK;
	}
	if (!is_share)
		warnx("'%s' is not a size, such as 2GB or 512MiB", text);
	else
		warnx("'%s' is not a number from 0 to %d", text, is_disk ? DISK_RATIO_MAX : 1);
	return EX_DATAERR;
}
