/* The CPUs of --cores. Nothing here stops the broker: it is all advice. */
#include "control/cmd/doctor/exam.h"

#define CPUS "/sys/devices/system/cpu"

/* Owner: wh_exam_cores. */
struct layout {
	cpu_set_t online, chosen;
	cpu_set_t near;  /* those on the card's node, or else all */
	cpu_set_t cores; /* the chosen, and their hyperthread siblings */
};

static cpu_set_t siblings_of(struct wh_exam *exam, unsigned cpu)
{
	cpu_set_t siblings =
		wh_exam_cpus(wh_exam_read(exam, CPUS "/cpu%u/topology/thread_siblings_list", cpu));

	CPU_SET(cpu, &siblings);
	return siblings;
}

static cpu_set_t without(const cpu_set_t *these, const cpu_set_t *those)
{
	cpu_set_t rest;

	CPU_XOR(&rest, these, those);
	CPU_AND(&rest, &rest, these);
	return rest;
}

/* One CPU from each of the last whole cores near the card. CPU 0 is the kernel's, if it can be. */
static void mend_cores(struct wh_exam *exam, const struct layout *layout)
{
	cpu_set_t better;
	unsigned count = 0;

	CPU_ZERO(&better);
	for (unsigned cpu = CPU_SETSIZE; cpu-- > 0 && count < exam->settings->cpu_count;) {
		if (!CPU_ISSET(cpu, &layout->near))
			continue;

		cpu_set_t siblings = siblings_of(exam, cpu);
		unsigned first = 0;

		while (!CPU_ISSET(first, &siblings))
			first++;
		if (first == cpu && (cpu > 0 || count == 0)) {
			CPU_SET(cpu, &better);
			count++;
		}
	}
	if (count > 0)
		wh_exam_mend(exam, "# give --cores %s", wh_exam_cpu_list(exam, &better));
}

static void check_sharing(struct wh_exam *exam, const struct layout *layout)
{
	const struct wh_settings *settings = exam->settings;

	for (unsigned at = 1; at < settings->cpu_count; at++) {
		unsigned cpu = settings->cpus[at];
		cpu_set_t siblings = siblings_of(exam, cpu);

		for (unsigned before = 0; before < at; before++) {
			unsigned other = settings->cpus[before];

			if (!CPU_ISSET(other, &siblings))
				continue;
			if (other == cpu)
				wh_exam_say(exam, WH_ADVICE, "cores",
					    "two threads would take turns on CPU %u", cpu);
			else
				wh_exam_say(
					exam, WH_ADVICE, "cores",
					"CPUs %u and %u are hyperthreads of one core, and would "
					"slow each other down",
					other, cpu);
			mend_cores(exam, layout);
			return;
		}
	}
	wh_exam_say(exam, WH_FINE, "cores", "each thread has a core to itself, on CPU %s",
		    wh_exam_cpu_list(exam, &layout->chosen));
}

static void check_node(struct wh_exam *exam, const struct layout *layout)
{
	cpu_set_t far = without(&layout->chosen, &layout->near);

	if (CPU_COUNT(&far) == 0) {
		wh_exam_say(exam, WH_FINE, "NUMA", "the CPUs are on the card's node, %d",
			    exam->node);
		return;
	}
	wh_exam_say(exam, WH_ADVICE, "NUMA", "CPU %s is not on the card's node, %d",
		    wh_exam_cpu_list(exam, &far), exam->node);
	mend_cores(exam, layout);
}

/* A busy sibling takes as much from a polling thread as a task on its own CPU does. */
static void check_isolation(struct wh_exam *exam, const struct layout *layout)
{
	cpu_set_t isolated = wh_exam_cpus(wh_exam_read(exam, CPUS "/isolated"));
	cpu_set_t open = without(&layout->cores, &isolated);
	cpu_set_t open_chosen = without(&layout->chosen, &isolated);

	if (CPU_COUNT(&open) == 0) {
		wh_exam_say(exam, WH_FINE, "isolation", "the kernel keeps other tasks off CPU %s",
			    wh_exam_cpu_list(exam, &layout->cores));
		return;
	}
	wh_exam_say(
		exam, WH_ADVICE, "isolation", "other tasks can run on CPU %s%s, which adds delay",
		wh_exam_cpu_list(exam, &open),
		CPU_COUNT(&open_chosen) == 0 ? ", the hyperthread sibling of the broker's" : "");
	if (CPU_ISSET(0, &layout->cores)) {
		if (CPU_EQUAL(&layout->cores, &layout->online) && CPU_COUNT(&layout->chosen) == 1) {
			wh_exam_mend(exam, "# this machine has no other core to leave to them");
			return;
		}
		wh_exam_mend(exam, "# first leave CPU 0 and its siblings to the kernel");
		mend_cores(exam, layout);
		return;
	}
	CPU_OR(&isolated, &isolated, &layout->cores);

	const char *list = wh_exam_cpu_list(exam, &isolated);

	wh_exam_mend_boot(
		exam, "cpus",
		wh_exam_format(exam, "isolcpus=%s nohz_full=%s rcu_nocbs=%s", list, list, list));
}

/* A virtual machine has no governor. */
static void check_governors(struct wh_exam *exam, const struct layout *layout)
{
	const char *files = "";
	cpu_set_t slow;

	CPU_ZERO(&slow);
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &layout->chosen))
			continue;

		const char *file =
			wh_exam_format(exam, CPUS "/cpu%u/cpufreq/scaling_governor", cpu);
		const char *governor = wh_exam_read(exam, "%s", file);

		if (*governor != '\0' && strcmp(governor, "performance") != 0) {
			CPU_SET(cpu, &slow);
			files = wh_exam_format(exam, "%s %s", files, file);
		}
	}
	if (*files == '\0') {
		wh_exam_say(exam, WH_FINE, "governor", "none slows the CPUs down");
		return;
	}
	wh_exam_say(exam, WH_ADVICE, "governor", "it lowers the clock of CPU %s to save power",
		    wh_exam_cpu_list(exam, &slow));
	wh_exam_mend(exam, "echo performance | tee%s", files);
}

void wh_exam_cores(struct wh_exam *exam)
{
	struct layout layout = {
		.online = wh_exam_cpus(wh_exam_read(exam, CPUS "/online")),
		.near = wh_exam_cpus(wh_exam_read(exam, WH_NODES "/node%d/cpulist", exam->node)),
	};
	bool knows_node = CPU_COUNT(&layout.near) > 0;

	if (!knows_node)
		layout.near = layout.online;
	for (unsigned at = 0; at < exam->settings->cpu_count; at++) {
		cpu_set_t siblings = siblings_of(exam, exam->settings->cpus[at]);

		CPU_SET(exam->settings->cpus[at], &layout.chosen);
		CPU_OR(&layout.cores, &layout.cores, &siblings);
	}
	check_sharing(exam, &layout);
	if (knows_node)
		check_node(exam, &layout);
	check_isolation(exam, &layout);
	check_governors(exam, &layout);
}
