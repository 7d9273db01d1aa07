/* The index of a headers exchange.
 *
 * Each argument of a binding is a condition, encoded as one word of the trie: the name alone if any
 * value matches, or else the name and a canonical form of the value. With x-match all, a binding
 * sits at the end of the path of its conditions. With any, it sits below the root once for each
 * condition. A message's headers become terms, the words of all the conditions that they meet, and
 * a match follows only the branches whose word is a term. */
#include <math.h>

#include "dataplane/amqp/table.h"
#include "dataplane/route/private.h"

/* A number is encoded as a double, which from this magnitude on stands for many integers. Those
 * integers are told apart one level further down, below the branch's `star`. */
#define INEXACT_FROM 0x1p53

/* How much longer a word can be than its table entry. */
#define WORD_GROWTH_BYTES sizeof(double)

/* Owner: the table's core. */
struct wh_header_term {
	struct wh_named word;
	struct wh_value value;
};

static bool is_integer(struct wh_value value)
{
	return wh_value_is_integer(value) || value.kind == WH_VALUE_TIMESTAMP;
}

static double number_of(struct wh_value value)
{
	double number = wh_value_real(value);

	return number == 0 ? 0 : number; /* -0 becomes 0 */
}

static struct wh_bytes name_word(const struct wh_table_entry *entry)
{
	return wh_bytes_of(entry->whole.data, 1 + entry->name.size);
}

/* Two values get the same word if wh_value_equal holds and, large integers aside, only then. */
static struct wh_bytes encode_word(uint8_t *to, const struct wh_table_entry *entry)
{
	struct wh_value value = entry->value;
	uint8_t *end = wh_copy(to, name_word(entry));

	if (is_integer(value) || value.kind == WH_VALUE_FLOAT) {
		double number = number_of(value);

		*end = WH_VALUE_FLOAT;
		end = wh_copy(end + 1, wh_bytes_of(&number, sizeof(number)));
	} else if (value.kind != WH_VALUE_VOID) {
		*end = value.kind == WH_VALUE_BYTES ? WH_VALUE_STRING : value.kind;
		end = wh_copy(end + 1, value.bytes);
	}
	return wh_bytes_of(to, (size_t)(end - to));
}

/* Only 8-byte integers reach INEXACT_FROM, so their wire bytes serve as the word below `star`. */
static struct wh_branch *grow(struct wh_routes *routes, struct wh_branch *parent,
			      const struct wh_table_entry *condition, uint8_t *buffer)
{
	struct wh_branch *branch = wh_branch_grow(routes, parent, encode_word(buffer, condition));

	if (!is_integer(condition->value) || fabs(number_of(condition->value)) < INEXACT_FROM)
		return branch;
	if (branch->star == NULL)
		branch->star = wh_branch_create(routes, branch, wh_text(""));
	return wh_branch_grow(routes, branch->star, condition->value.bytes);
}

void wh_headers_attach(struct wh_routes *routes, struct wh_route_binding *binding,
		       struct wh_bytes arguments)
{
	struct wh_bytes mode = wh_table_find(arguments, "x-match").bytes;
	bool any = wh_bytes_start_with(mode, wh_text("any")), with_x = mode.size > strlen("any");
	uint8_t *buffer = wh_heap_alloc(routes->heap, arguments.size + WORD_GROWTH_BYTES);
	struct wh_branch *branch = binding->exchange->root;
	struct wh_reader reader = wh_reader_of(arguments);
	struct wh_table_entry condition;

	while (wh_table_next(&reader, &condition)) {
		if (with_x ? wh_bytes_equal(condition.name, wh_text("x-match"))
			   : wh_bytes_start_with(condition.name, wh_text("x-")))
			continue;
		if (!any) {
			branch = grow(routes, branch, &condition, buffer);
			continue;
		}
		if (binding->branch != NULL) {
			binding->alternative = wh_heap_zalloc(routes->heap, sizeof(*binding));
			binding->alternative->destination = binding->destination;
			binding = binding->alternative;
		}
		wh_branch_attach(grow(routes, branch, &condition, buffer), binding);
	}
	if (!any)
		wh_branch_attach(branch, binding);
	wh_heap_free(routes->heap, buffer);
}

static void add_term(struct wh_routes *routes, struct wh_header_term *term, struct wh_bytes word,
		     struct wh_value value)
{
	*term = (struct wh_header_term){ { .name = word }, value };
	wh_namemap_add(&routes->terms, routes->heap, &term->word);
}

/* Only the first header of each name counts, and NaN equals nothing. */
static void index_headers(struct wh_routes *routes, struct wh_bytes headers)
{
	struct wh_reader reader = wh_reader_of(headers);
	struct wh_table_entry header;
	size_t count = 0;

	while (wh_table_next(&reader, &header))
		count++;

	struct wh_header_term *term = wh_heap_alloc(
		routes->heap, count * (2 * sizeof(*term) + WORD_GROWTH_BYTES) + headers.size);
	uint8_t *words = (uint8_t *)(term + 2 * count);

	routes->steps += count;
	routes->term_storage = term;
	wh_idmap_reserve(&routes->terms.by_hash, routes->heap, 2 * count);
	for (reader = wh_reader_of(headers); wh_table_next(&reader, &header);) {
		struct wh_value value = header.value;

		if (wh_namemap_get(&routes->terms, name_word(&header)) != NULL)
			continue;
		add_term(routes, term++, name_word(&header), value);
		if (value.kind == WH_VALUE_VOID ||
		    (value.kind == WH_VALUE_FLOAT && isnan(wh_value_real(value))))
			continue;

		struct wh_bytes word = encode_word(words, &header);

		add_term(routes, term++, word, value);
		words += word.size;
	}
}

void wh_headers_free_terms(struct wh_routes *routes)
{
	wh_idmap_clear(&routes->terms.by_hash, routes->heap);
	wh_heap_free(routes->heap, routes->term_storage);
	routes->term_storage = NULL;
}

static void reach(struct wh_routes *routes, struct wh_branch *branch)
{
	if (branch != NULL)
		wh_vector_push(&routes->states[0], routes->heap, branch);
}

static void follow(struct wh_routes *routes, struct wh_named *child, struct wh_named *met)
{
	struct wh_branch *branch = WH_CONTAINER_OF(child, struct wh_branch, word);
	struct wh_value value = WH_CONTAINER_OF(met, struct wh_header_term, word)->value;

	reach(routes, branch);
	if (branch->star == NULL)
		return;
	if (is_integer(value)) {
		reach(routes, wh_branch_child(branch->star, value.bytes));
		return;
	}
	WH_IDMAP_FOR_EACH(slot, &branch->star->words.by_hash) {
		for (struct wh_named *word = slot->value; word != NULL; word = word->same_hash)
			reach(routes, WH_CONTAINER_OF(word, struct wh_branch, word));
	}
}

/* Both maps use the same secret, so the hashes of the smaller one can search the other. */
static void follow_all(struct wh_routes *routes, const struct wh_branch *branch)
{
	const struct wh_idmap *children = &branch->words.by_hash, *terms = &routes->terms.by_hash;
	const struct wh_idmap *smaller = children->count < terms->count ? children : terms;

	routes->steps += 1 + smaller->count;
	WH_IDMAP_FOR_EACH(slot, smaller) {
		for (struct wh_named *child = wh_idmap_get(children, slot->key); child != NULL;
		     child = child->same_hash) {
			struct wh_named *met = wh_idmap_get(terms, slot->key);

			while (met != NULL && !wh_bytes_equal(met->name, child->name))
				met = met->same_hash;
			if (met != NULL)
				follow(routes, child, met);
		}
	}
}

void wh_match_headers(struct wh_routes *routes, struct wh_branch *root, struct wh_bytes headers)
{
	struct wh_vector *reached = &routes->states[0];

	if (routes->term_storage == NULL && root->words.by_hash.count > 0)
		index_headers(routes, headers);
	reached->count = 0;
	reach(routes, root);
	while (reached->count > 0) {
		struct wh_branch *branch = reached->items[--reached->count];

		wh_routes_hit_all(routes, branch);
		follow_all(routes, branch);
	}
}
