/* What files written for other OpenCL compilers often have. */
#if __OPENCL_VERSION__ >= CL_VERSION_2_0 || !defined(cl_khr_local_int32_base_atomics)
#error the wrong branch
#endif
typedef unsigned int uint;
typedef union { float real; uint bits; uchar bytes[4]; } Word;
typedef struct { float x, y; } Point;
typedef struct { char tag; } __attribute__((aligned(16))) Slot;
struct __attribute__((aligned(8))) Tagged { char tag; Word word; short last; };
__constant int SIDE = 3, AREA = SIDE * SIDE;
__constant float STEP = 0.5f, STEPS[SIDE] = {STEP, STEP * SIDE, -STEP};
extern int total(__const int *items);

kernel void unused(read_only image2d_t image) { goto end; end: ; }

int total(const int *items) { return items[0] + items[1]; }
int first(int *items) { return items[0]; }
uint unsigned_first(uint *items) { return *items; }
float overwritten(float *real, int *bits) { *real = 1; *bits = 0x40000000; return *real; }
float shared_y(Point *point, float2 *pair) { point->y = 1; *pair = 5; return point->y; }
void add(volatile global float *sum, float more) {
    Word old, next;
    do {
        old.real = *sum;
        next.real = old.real + more;
    } while (atomic_cmpxchg((volatile global uint *)sum, old.bits, next.bits) != old.bits);
}

kernel void checks(global int *tally) {
    /* Zero, though no compiler can know it. */
    const int zero = tally[0], COUNT = 2;
    int ints[COUNT * 2] = {-1, 2, 0x04030201}, chosen;
    const int *fixed = ints;
    float real = 1;
    float2 pair;
    Word word = {1.0f}, blank;
    struct Tagged tagged[2];
    void *any = ints;
    int *back = any;

    switch (zero + 2) { case COUNT: chosen = AREA; }
    prefetch(tally, 1);
    /* No check has written to this item yet. */
    add((global float *)tally + 1 + zero, 2);
    const int added = atomic_xchg(tally + 1, 0);
    CHECK(added == 0x40000000 && chosen == 9 && sizeof ints == 16 && *&COUNT == 2);
    CHECK(STEPS[1 + zero] == 1.5f && STEPS[2] == -0.5f && sizeof STEPS == 12);
    CHECK(word.bits == 0x3f800000 && word.bytes[3 + zero] == 0x3f && blank.bits == 0);
    CHECK((word.real = real > zero, word.bits == 0x3f800000) && (word.real = real < zero, !word.bits));
    CHECK(sizeof(Slot) == 16 && sizeof tagged == 32 && (char *)&tagged[1].word - (char *)tagged == 20);
    CHECK(*(int *)&real == 0x3f800000 && ((uchar4 *)ints)[2 + zero].z == 3);
    CHECK(overwritten(&real, (int *)&real + zero) == 2);
    CHECK(shared_y((Point *)&pair, &pair + zero) == 5);
    CHECK(first(fixed) + first(ints + 1) == 1 && total(back) == 1 && unsigned_first(ints) == UINT_MAX);
    CHECK((*(int *)fixed = 7, ints[zero] == 7));
}
