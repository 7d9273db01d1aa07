#include "control/cmd/doctor/exam.h"

const char *wh_exam_device_argument(struct wh_exam *exam, const char *name)
{
	const char *found = strstr(exam->settings->nic.device, wh_exam_format(exam, ",%s=", name));

	if (found == NULL)
		return NULL;
	found += strlen(name) + 2;
	return wh_exam_format(exam, "%.*s", (int)strcspn(found, ","), found);
}

const char *wh_exam_eal_argument(const struct wh_exam *exam, const char *option)
{
	const struct wh_dpdk_config *nic = &exam->settings->nic;

	for (unsigned at = 0; at < nic->eal_arg_count; at++) {
		if (strncmp(nic->eal_args[at], option, strlen(option)) != 0)
			continue;

		const char *rest = nic->eal_args[at] + strlen(option);

		if (*rest != '\0')
			return rest + (*rest == '=');
		return at + 1 < nic->eal_arg_count ? nic->eal_args[at + 1] : "";
	}
	return NULL;
}

/* [domain:]bus:device.function. The name of a virtual device has letters beyond these. */
static bool is_pci_address(const char *name)
{
	return name[strspn(name, "0123456789abcdefABCDEF:.")] == '\0' && strchr(name, ':') != NULL;
}

static void check_gateway(struct wh_exam *exam)
{
	const struct wh_dpdk_config *nic = &exam->settings->nic;

	if (nic->gateway == 0 ||
	    (nic->gateway ^ nic->address) <= wh_low_bits(32U - nic->prefix_bits))
		return;
	wh_exam_say(exam, WH_ERROR, "address", "the gateway is outside the /%u subnet of --address",
		    nic->prefix_bits);
	wh_exam_mend(exam, "# give the --gateway that is in that subnet, or correct the prefix");
}

static void check_device(struct wh_exam *exam)
{
	const char *device = exam->settings->nic.device;

	if (device == NULL) {
		wh_exam_say(exam, WH_FINE, "device",
			    "there is no --nic, so the broker would use kernel sockets");
		wh_exam_list_cards(exam);
		return;
	}

	const char *name = wh_exam_format(exam, "%.*s", (int)strcspn(device, ","), device);

	if (is_pci_address(name))
		wh_exam_card(exam, name);
	else
		wh_exam_virtual(exam, name);
	check_gateway(exam);
	wh_exam_huge_pages(exam);
}

bool wh_doctor_examine(const struct wh_doctor_case *subject, FILE *out)
{
	struct wh_exam exam = {
		.subject = subject, .settings = subject->settings, .out = out, .node = -1
	};

	check_device(&exam);
	wh_exam_memory(&exam);
	wh_exam_store(&exam);
	wh_exam_cores(&exam);
	wh_exam_limits(&exam);
	wh_exam_free(&exam);

	unsigned errors = exam.counts[WH_ERROR], advice = exam.counts[WH_ADVICE];

	fprintf(out, "\nThe broker %s start: %u error%s, %u piece%s of advice.%s\n",
		errors == 0 ? "can" : "cannot", errors, errors == 1 ? "" : "s", advice,
		advice == 1 ? "" : "s",
		errors + advice > 0 ? " Nothing was changed; the commands are for root." : "");
	return errors == 0;
}
