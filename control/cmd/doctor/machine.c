/* The doctor's input and output: the machine's files, the text in them, and the findings. */
#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/cmd/doctor/exam.h"

/* Owner: the exam. */
struct wh_scrap {
	struct wh_scrap *next;
	void *memory;
};

static void *keep(struct wh_exam *exam, void *memory)
{
	struct wh_scrap *scrap = malloc(sizeof(*scrap));

	if (scrap == NULL || memory == NULL)
		errx(EXIT_FAILURE, "out of memory");
	*scrap = (struct wh_scrap){ exam->scraps, memory };
	exam->scraps = scrap;
	return memory;
}

void wh_exam_free(struct wh_exam *exam)
{
	while (exam->scraps != NULL) {
		struct wh_scrap *scrap = exam->scraps;

		exam->scraps = scrap->next;
		free(scrap->memory);
		free(scrap);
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
	keep(exam, text)

const char *wh_exam_format(struct wh_exam *exam, const char *format, ...)
{
	FORMATTED(text);
	return text;
}

static const char *rooted(struct wh_exam *exam, const char *path)
{
	return wh_exam_format(exam, "%s%s", exam->subject->root, path);
}

const char *wh_exam_read(struct wh_exam *exam, const char *format, ...)
{
	FORMATTED(path);

	FILE *file = fopen(rooted(exam, path), "re");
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
	return keep(exam, text);
}

const char *wh_exam_link(struct wh_exam *exam, const char *format, ...)
{
	FORMATTED(path);

	char target[PATH_MAX] = "";

	if (readlink(rooted(exam, path), target, sizeof(target) - 1) < 0)
		return "";
	return wh_exam_format(exam, "%s", basename(target));
}

struct wh_paths wh_exam_find(struct wh_exam *exam, const char *format, ...)
{
	FORMATTED(pattern);

	struct wh_paths paths = { 0 };
	glob_t found;

	if (glob(rooted(exam, pattern), 0, NULL, &found) == 0) {
		paths.all = keep(exam, calloc(found.gl_pathc, sizeof(*paths.all)));
		for (; paths.count < found.gl_pathc; paths.count++)
			paths.all[paths.count] = wh_exam_format(
				exam, "%s",
				found.gl_pathv[paths.count] + strlen(exam->subject->root));
	}
	globfree(&found);
	return paths;
}

bool wh_exam_may(struct wh_exam *exam, int access, const char *format, ...)
{
	FORMATTED(path);
	return faccessat(AT_FDCWD, rooted(exam, path), access, AT_EACCESS) == 0;
}

bool wh_exam_leads_to(struct wh_exam *exam, const char *link, const char *target)
{
	char found[PATH_MAX] = "";

	return readlink(rooted(exam, link), found, sizeof(found) - 1) > 0 &&
	       strcmp(found, target) == 0;
}

const char *wh_exam_next_line(const char *text)
{
	text = strchrnul(text, '\n');
	return text + (*text == '\n');
}

const char *wh_exam_field(const char *text, const char *name)
{
	for (; *text != '\0'; text = wh_exam_next_line(text)) {
		text += strspn(text, " \t");
		if (strncmp(text, name, strlen(name)) == 0)
			return text + strlen(name) + strspn(text + strlen(name), " \t");
	}
	return NULL;
}

uint64_t wh_exam_number(const char *text)
{
	if (text == NULL || !isdigit((unsigned char)*text))
		return 0;
	return strtoull(text, NULL, text[1] == 'x' ? 16 : 10);
}

cpu_set_t wh_exam_cpus(const char *list)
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

const char *wh_exam_cpu_list(struct wh_exam *exam, const cpu_set_t *cpus)
{
	const char *list = "";

	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, cpus))
			continue;
		if (cpu == 0 || !CPU_ISSET(cpu - 1, cpus))
			list = wh_exam_format(exam, "%s%s%u", list, *list != '\0' ? "," : "", cpu);
		else if (!CPU_ISSET(cpu + 1, cpus))
			list = wh_exam_format(exam, "%s-%u", list, cpu);
	}
	return list;
}

void wh_exam_say(struct wh_exam *exam, enum wh_grade grade, const char *topic, const char *format,
		 ...)
{
	static const char *const grades[] = { "ok", "advice", "ERROR" };

	FORMATTED(text);
	fprintf(exam->out, "%-6s %s: %s\n", grades[grade], topic, text);
	exam->counts[grade]++;
}

void wh_exam_mend(struct wh_exam *exam, const char *format, ...)
{
	FORMATTED(command);
	fprintf(exam->out, "           %s\n", command);
}

void wh_exam_mend_boot(struct wh_exam *exam, const char *name, const char *parameters)
{
	wh_exam_mend(exam,
		     "echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX %s\"' > "
		     "/etc/default/grub.d/wirehare-%s.cfg",
		     parameters, name);
	wh_exam_mend(exam, "update-grub  # and then reboot");
}
