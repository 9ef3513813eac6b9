// What the C tests share. A failed check ends the program.

#include <stdio.h>
#include <stdlib.h>
#include <tercet.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define CHECK(holds) \
    do { \
        if (!(holds)) { \
            const tercet_error *last = tercet_last_error(); \
            fprintf(stderr, "%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #holds, \
                    last ? last->message : "none"); \
            exit(1); \
        } \
    } while (0)

#define OK(call) CHECK((call) == TERCET_OK)

#define FAILS(call, kind, words) CHECK((call) == (kind) && strstr(tercet_last_error()->message, words))
