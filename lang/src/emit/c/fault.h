
/* A check that fails ends the whole call of the kernel's entry point. */
int _setjmp(void *) __attribute__((returns_twice));
void _longjmp(void *, int) __attribute__((noreturn));

/* `exit` has room for any C library's jmp_buf. */
typedef struct { tc_record *record; unsigned launch; __int128 exit[64]; } tc_checker;

static __attribute__((noinline, noreturn, cold))
void tc_fault(tc_checker *check, unsigned site, unsigned object, tc_long index, tc_ulong count) {
    tc_record *record = check->record;
    if (__sync_bool_compare_and_swap(&record->site, 0, site)) {
        record->launch = check->launch, record->object = object;
        record->index = index, record->count = count;
    }
    _longjmp(check->exit, 1);
}

/* The compiler knows that already, since a fault does not return. */
#define TC_LIKELY(test) (test)
