/* Does not depend on the loader, so its destructor may run after the loader's and the layer's. */
static void (*last_words)(void);

void call_at_unload(void (*function)(void)) { last_words = function; }

__attribute__((destructor)) static void unload(void) { last_words(); }
