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

/* The atomics on a work-group's own memory. Each gives the old value. */
#define TC_ALONE(place, new) ({ \
    __typeof__(+*place) *at = (void *)place, old = *at; \
    *at = new; \
    old; })
#define TC_ALONE_atomic_fetch_add(a, b, order) TC_ALONE(a, (unsigned)old + b)
#define TC_ALONE_atomic_fetch_sub(a, b, order) TC_ALONE(a, (unsigned)old - b)
#define TC_ALONE_atomic_fetch_and(a, b, order) TC_ALONE(a, old & b)
#define TC_ALONE_atomic_fetch_or(a, b, order) TC_ALONE(a, old | b)
#define TC_ALONE_atomic_fetch_xor(a, b, order) TC_ALONE(a, old ^ b)
#define TC_ALONE_atomic_exchange_n(a, b, order) TC_ALONE(a, b)
#define TC_ALONE_sync_val_compare_and_swap(a, b, c) TC_ALONE(a, old == b ? c : old)
#define TC_ALONE_TC_REPLACE_IF(a, b, compares) TC_ALONE(a, b compares old ? b : old)

/* A vector whose component `tc_lane` is `value`. The loop is vectorised only if it is not unrolled,
   and only if it leaves a small integer promoted. */
#define TC_LANES(type, width, value) ({ \
    enum { tc_count = width == 3 ? 4 : width }; \
    type tc_vector; \
    typedef __typeof__(+tc_vector.s[0]) tc_promoted; \
    tc_promoted tc_lanes __attribute__((vector_size(tc_count * sizeof(tc_promoted)))); \
    _Pragma("GCC unroll 1") \
    for (int tc_lane = 0; tc_lane < tc_count; tc_lane++) tc_lanes[tc_lane] = value; \
    if (width == 3) tc_lanes[3] = 0; \
    tc_vector.s = __builtin_convertvector(tc_lanes, __typeof__(tc_vector.s)); \
    tc_vector; })

#ifdef __clang__
#define TC_SHUFFLE(type, a, b, ...) ((type){__builtin_shufflevector((a).s, (b).s, __VA_ARGS__)})
#else
typedef int tc_picks __attribute__((vector_size(16)));
#define TC_SHUFFLE(type, a, b, ...) ((type){__builtin_shuffle((a).s, (b).s, (tc_picks){__VA_ARGS__})})
#endif

/* The head of the loop that runs the work-items from `next` to before `last`. It is kept out of its
   caller, since a compiler optimises little in a function that calls setjmp. */
#define TC_RUN(name) \
    static __attribute__((noinline)) \
    void name(const void *const *args, const tc_range *given, tc_size next, tc_size last, void *tc_check)

/* These narrow a row's interior: the ids in [inner, outer), which need no border tests. */
#define TC_FROM(id) if (inner < (id)) inner = (id);
#define TC_BEFORE(id) if (outer > (id)) outer = (id);
#define TC_BEFORE_VALUE(value, offset, reach) \
    if ((long long)(value) < (reach) || (long long)(value) > __INT_MAX__ - (reach)) outer = 0; \
    else TC_BEFORE((long long)(value) + (offset))

#define TC_ITEM(x, local_x, interior) \
    (tc_item){{x, y, z}, {local_x, local_y, local_z}, {group, group_y, group_z}, range, interior}

/* Only when the loop counts in an int can a compiler see that `int i = get_global_id(0)` never
   wraps, and vectorise. */
#define TC_LOOP(interior) \
    for (int x = start & __INT_MAX__; x < (int)end; x++) { \
        const tc_item item = TC_ITEM(x, x - (int)group_start, interior); \
        TC_CALL(&item); \
    }

/* Runs one region of the kernel for every work-item of a group, and finds the next region. */
#define TC_REGION(from) \
    case from: \
        region = 0; \
        for (int z = 0; z < depth; z++) for (int y = 0; y < height; y++) { \
            const int first = (z * height + y) * width; \
            for (int x = 0; x < width; x++) { \
                const tc_item item = { \
                    {first_x + x, group_y * height + y, group_z * depth + z}, \
                    {x, y, z}, {group_x, group_y, group_z}, range, 0}; \
                TC_STEP(from, first + x) \
            } \
        } \
        break;
