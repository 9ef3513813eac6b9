
/* A check that fails ends its thread. A barrier does not wait for threads that have ended. */
typedef struct { tc_record *record; unsigned launch; } tc_checker;

/* The record is in the host's memory, where atomics are slow, so only one thread of a warp tries. */
static __device__ __noinline__
void tc_report(tc_checker check, unsigned site, unsigned object, tc_long index, tc_ulong count) {
    volatile tc_record *record = check.record;
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    if (lane + 1 != __ffs(__activemask()) || record->site || atomicCAS(&check.record->site, 0u, site)) return;
    record->launch = check.launch;
    record->object = object;
    record->index = index;
    record->count = count;
    __threadfence_system();
}

TC_HELPER void tc_fault(tc_checker *check, unsigned site, unsigned object, tc_long index, tc_ulong count) {
    tc_report(*check, site, object, index, count);
    asm volatile("exit;");
    __builtin_unreachable();
}

/* The compiler knows that already, since a fault does not return. */
#define TC_LIKELY(test) (test)
