/* What the C translation of a portable kernel builds on. */
#define bool _Bool
#if __FLT_EVAL_METHOD__ != 0 && __FLT_EVAL_METHOD__ != 16
#error this compiler keeps excess precision in floats
#endif

typedef unsigned long long tc_size;

typedef struct {
    tc_size global[3], local[3], groups[3];
} tc_range;

/* One work-item. It lives in registers once the kernel is inlined. */
typedef struct {
    tc_size id[3], local_id[3], group_id[3];
    tc_range range;
    /* 1 where no border test can fire, else 0. */
    int interior;
} tc_item;

/* Atomically stores `value` if it compares so with what is there. Gives the old value. */
#define TC_REPLACE_IF(place, value, compares) ({ \
    __typeof__(value) old = __atomic_load_n(place, __ATOMIC_RELAXED); \
    while (value compares old && \
           !__atomic_compare_exchange_n(place, &old, value, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {} \
    old; })
