/* The tries of direct and topic exchanges. Finding a word is one hash lookup, so bindings that do
 * not match cost nothing. */
#include "dataplane/route/private.h"

/* The words of a key or a pattern. The empty key has none; "a." has two. */
struct words {
	struct wh_bytes left;
	bool ended;
};

static struct words words_of(struct wh_bytes key)
{
	return (struct words){ key, key.size == 0 };
}

static bool next_word(struct words *words, struct wh_bytes *word)
{
	if (words->ended)
		return false;
	*word = wh_bytes_of(words->left.data, 0);
	while (word->size < words->left.size && word->data[word->size] != '.')
		word->size++;
	words->ended = word->size == words->left.size;
	words->left = wh_bytes_from(words->left, word->size + !words->ended);
	return true;
}

struct wh_branch *wh_branch_create(struct wh_routes *routes, struct wh_branch *parent,
				   struct wh_bytes word)
{
	struct wh_branch *branch = wh_heap_alloc(routes->heap, sizeof(*branch) + word.size);

	*branch = (struct wh_branch){
		.word.name = wh_bytes_of(branch->storage, word.size),
		.parent = parent,
		.words.secret = routes->secret,
	};
	wh_copy(branch->storage, word);
	wh_list_init(&branch->bindings);
	return branch;
}

struct wh_branch *wh_branch_child(const struct wh_branch *branch, struct wh_bytes word)
{
	struct wh_named *named =
		branch->words.by_hash.count > 0 ? wh_namemap_get(&branch->words, word) : NULL;

	return named != NULL ? WH_CONTAINER_OF(named, struct wh_branch, word) : NULL;
}

struct wh_branch *wh_branch_grow(struct wh_routes *routes, struct wh_branch *parent,
				 struct wh_bytes word)
{
	struct wh_branch *branch = wh_branch_child(parent, word);

	if (branch == NULL) {
		branch = wh_branch_create(routes, parent, word);
		wh_namemap_add(&parent->words, routes->heap, &branch->word);
	}
	return branch;
}

struct wh_branch *wh_branch_for(struct wh_routes *routes, const struct wh_route_exchange *exchange,
				struct wh_bytes key)
{
	struct wh_branch *branch = exchange->root;
	struct words words = words_of(key);
	struct wh_bytes word;

	if (exchange->args.type == WH_EXCHANGE_DIRECT)
		return wh_branch_grow(routes, branch, key);
	while (exchange->args.type == WH_EXCHANGE_TOPIC && next_word(&words, &word)) {
		if (word.size != 1 || (word.data[0] != '*' && word.data[0] != '#')) {
			branch = wh_branch_grow(routes, branch, word);
			continue;
		}

		struct wh_branch **wildcard = word.data[0] == '*' ? &branch->star : &branch->hash;

		if (*wildcard == NULL)
			*wildcard = wh_branch_create(routes, branch, word);
		branch = *wildcard;
	}
	return branch;
}

void wh_branch_prune(struct wh_routes *routes, struct wh_branch *branch)
{
	while (branch->parent != NULL && wh_list_empty(&branch->bindings) && branch->star == NULL &&
	       branch->hash == NULL && branch->words.by_hash.count == 0) {
		struct wh_branch *parent = branch->parent;

		if (parent->star == branch)
			parent->star = NULL;
		else if (parent->hash == branch)
			parent->hash = NULL;
		else
			wh_namemap_remove(&parent->words, routes->heap, &branch->word);
		wh_heap_free(routes->heap, branch);
		branch = parent;
	}
}

/* Adds a branch to the states. A # can match zero words, so a # child is added with it. */
static void enter(struct wh_routes *routes, struct wh_vector *states, struct wh_branch *branch)
{
	for (; branch != NULL && branch->step != routes->step; branch = branch->hash) {
		branch->step = routes->step;
		wh_vector_push(states, routes->heap, branch);
	}
}

/* Follows all patterns at once, word by word, like an NFA. Each branch is a state at most once per
 * word, so no pattern causes backtracking: the work is at most words times branches. */
void wh_match_topic(struct wh_routes *routes, struct wh_branch *root, struct wh_bytes key)
{
	struct wh_vector *now = &routes->states[0], *next = &routes->states[1];
	struct words words = words_of(key);
	struct wh_bytes word;

	now->count = 0;
	routes->step++;
	enter(routes, now, root);
	while (now->count > 0 && next_word(&words, &word)) {
		struct wh_vector *before = now;

		now = next;
		next = before;
		now->count = 0;
		routes->step++;
		routes->steps += before->count;
		for (size_t at = 0; at < before->count; at++) {
			struct wh_branch *branch = before->items[at];

			if (branch->parent != NULL && branch->parent->hash == branch)
				enter(routes, now, branch);
			enter(routes, now, branch->star);
			enter(routes, now, wh_branch_child(branch, word));
		}
	}
	for (size_t at = 0; at < now->count; at++)
		wh_routes_hit_all(routes, now->items[at]);
}
