/* The doctor's input and output: reads and parses the machine's files, and prints the findings. */
#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/check.h"

/* An allocation that is freed when the run ends. Owner: the wh_check_ctx. */
struct wh_arena_block {
	struct wh_arena_block *next;
	void *memory;
};

static void *arena_adopt(struct wh_check_ctx *ctx, void *memory)
{
	struct wh_arena_block *block = malloc(sizeof(*block));

	if (block == NULL || memory == NULL)
		errx(EXIT_FAILURE, "out of memory");
	*block = (struct wh_arena_block){ ctx->arena, memory };
	ctx->arena = block;
	return memory;
}

void wh_doctor_free(struct wh_check_ctx *ctx)
{
	while (ctx->arena != NULL) {
		struct wh_arena_block *block = ctx->arena;

		ctx->arena = block->next;
		free(block->memory);
		free(block);
	}
}

/* Declares `text`, and sets it from the calling function's format and arguments. */
#define FORMATTED(text)                             \
	char *(text);                               \
	va_list values;                             \
	va_start(values, format);                   \
	if (vasprintf(&(text), format, values) < 0) \
		(text) = NULL;                      \
	va_end(values);                             \
	arena_adopt(ctx, text)

const char *wh_doctor_format(struct wh_check_ctx *ctx, const char *format, ...)
{
	FORMATTED(text);
	return text;
}

static const char *rooted(struct wh_check_ctx *ctx, const char *path)
{
	return wh_doctor_format(ctx, "%s%s", ctx->input->root, path);
}

const char *wh_doctor_read(struct wh_check_ctx *ctx, const char *format, ...)
{
	FORMATTED(path);

	FILE *file = fopen(rooted(ctx, path), "re");
	char *text = NULL;
	size_t room;

	if (file == NULL)
		return "";

	ssize_t bytes = getdelim(&text, &room, '\0', file);

	fclose(file);
	if (bytes <= 0) {
		free(text);
		return "";
	}
	if (text[bytes - 1] == '\n')
		text[bytes - 1] = '\0';
	return arena_adopt(ctx, text);
}

uint64_t wh_doctor_read_number(struct wh_check_ctx *ctx, const char *format, ...)
{
	FORMATTED(path);
	return wh_doctor_number(wh_doctor_read(ctx, "%s", path));
}

const char *wh_doctor_link(struct wh_check_ctx *ctx, const char *format, ...)
{
	FORMATTED(path);

	char target[PATH_MAX] = "";

	if (readlink(rooted(ctx, path), target, sizeof(target) - 1) < 0)
		return "";
	return wh_doctor_format(ctx, "%s", basename(target));
}

struct wh_paths wh_doctor_glob(struct wh_check_ctx *ctx, const char *format, ...)
{
	FORMATTED(pattern);

	struct wh_paths paths = { 0 };
	glob_t found;

	if (glob(rooted(ctx, pattern), 0, NULL, &found) == 0) {
		paths.all = arena_adopt(ctx, calloc(found.gl_pathc, sizeof(*paths.all)));
		for (; paths.count < found.gl_pathc; paths.count++)
			paths.all[paths.count] = wh_doctor_format(
				ctx, "%s", found.gl_pathv[paths.count] + strlen(ctx->input->root));
	}
	globfree(&found);
	return paths;
}

bool wh_doctor_access(struct wh_check_ctx *ctx, int access, const char *format, ...)
{
	FORMATTED(path);
	return faccessat(AT_FDCWD, rooted(ctx, path), access, AT_EACCESS) == 0;
}

bool wh_doctor_links_to(struct wh_check_ctx *ctx, const char *link, const char *target)
{
	char found[PATH_MAX] = "";

	return readlink(rooted(ctx, link), found, sizeof(found) - 1) > 0 &&
	       strcmp(found, target) == 0;
}

const char *wh_doctor_next_line(const char *text)
{
	text = strchrnul(text, '\n');
	return text + (*text == '\n');
}

const char *wh_doctor_field(const char *text, const char *name)
{
	for (; *text != '\0'; text = wh_doctor_next_line(text)) {
		text += strspn(text, " \t");
		if (strncmp(text, name, strlen(name)) == 0)
			return text + strlen(name) + strspn(text + strlen(name), " \t");
	}
	return NULL;
}

uint64_t wh_doctor_number(const char *text)
{
	if (text == NULL || !isdigit((unsigned char)*text))
		return 0;
	return strtoull(text, NULL, text[1] == 'x' ? 16 : 10);
}

cpu_set_t wh_doctor_cpus(const char *list)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (char *end; isdigit((unsigned char)*list); list = end + (*end == ',')) {
		unsigned long first = strtoul(list, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

		for (; first <= last && first < CPU_SETSIZE; first++)
			CPU_SET(first, &cpus);
	}
	return cpus;
}

const char *wh_doctor_cpu_list(struct wh_check_ctx *ctx, const cpu_set_t *cpus)
{
	const char *list = "";

	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, cpus))
			continue;
		if (cpu == 0 || !CPU_ISSET(cpu - 1, cpus))
			list = wh_doctor_format(ctx, "%s%s%u", list, *list != '\0' ? "," : "", cpu);
		else if (!CPU_ISSET(cpu + 1, cpus))
			list = wh_doctor_format(ctx, "%s-%u", list, cpu);
	}
	return list;
}

void wh_doctor_report(struct wh_check_ctx *ctx, enum wh_severity severity, const char *topic,
		      const char *format, ...)
{
	static const char *const labels[] = { "ok", "advice", "ERROR" };

	FORMATTED(text);
	fprintf(ctx->out, "%-6s %s: %s\n", labels[severity], topic, text);
	ctx->counts[severity]++;
}

void wh_doctor_fix(struct wh_check_ctx *ctx, const char *format, ...)
{
	FORMATTED(command);
	fprintf(ctx->out, "           %s\n", command);
}

void wh_doctor_fix_boot(struct wh_check_ctx *ctx, const char *name, const char *parameters)
{
	wh_doctor_fix(ctx,
		      "echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX %s\"' > "
		      "/etc/default/grub.d/wirehare-%s.cfg",
		      parameters, name);
	wh_doctor_fix(ctx, "update-grub  # and then reboot");
}
