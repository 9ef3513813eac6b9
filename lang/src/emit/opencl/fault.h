
/* A work-item cannot stop within a function, or leave its group waiting at a barrier. So it goes on
   after a check that fails, and only leaves its loops. */
typedef struct { __global tc_record *record; unsigned launch; int has_faulted; } tc_checker;

TC_HELPER void tc_fault(tc_checker *check, unsigned site, unsigned object, tc_long index, tc_ulong count) {
    __global tc_record *record = check->record;
    check->has_faulted = 1;
    if (atomic_cmpxchg(&record->site, 0u, site)) return;
    record->launch = check->launch, record->object = object;
    record->index = index, record->count = count;
}

#ifdef __clang__
#define TC_LIKELY(test) __builtin_expect(test, 1)
#else
#define TC_LIKELY(test) (test)
#endif
