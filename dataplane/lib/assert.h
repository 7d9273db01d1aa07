/* Assertions of invariants. They stay on in every build, so no input may be able to fail one. */
#pragma once

_Noreturn void wh_panic(const char *file, int line, const char *what) __attribute__((cold));

#define WH_PANIC(what) wh_panic(__FILE__, __LINE__, what)
#define WH_ASSERT(condition) ((condition) ? (void)0 : WH_PANIC("broken invariant: " #condition))
