typedef struct { short count; int items[3]; } List;
typedef struct { int *at; global int *far; int *rows[2]; } Cursor;
__constant List PRIMES = {3, {2, 3, 5}};

int sum(const int *from, const int *to) {
    int total = 0;
    while (from < to) total += *from++;
    return total;
}
int *either(int *a, int *b) { return a ? a : b; }
void advance(int **pointer, int by) { *pointer += by; }
List listed(int first) { List list = {1, {first}}; return list; }
int head(const int *items) { return items[0]; }
int last(constant List *list) { return list->items[list->count - 1]; }

kernel void checks(global int *tally) {
    /* Zero, though no compiler can know it. */
    const int zero = tally[0];
    int row[4] = {1, 2, 3, 4}, grid[2][3] = {{1, 2, 3}, {4, 5, 6}}, one = 1, *p = row, *none = 0;
    int (*rows)[3] = grid;
    List lists[2] = {{2, {7, 8}}, {1, {9}}}, *list = lists + zero;
    Cursor cursor = {row + 1, tally, {grid[0], grid[1]}}, copy = cursor;

    CHECK(sum(row, row + 4) == 10 && sum(&row[1 + zero], &row[4]) == 9 && sum(&one, &one + 1) == 1);
    CHECK(sum(&grid[0][0], &grid[1][0] + 3) == 21 && rows[1 + zero][2] == 6 && (*(rows + 1))[zero] == 4);
    CHECK((row - 9 + zero)[10] == 2 && *(2 + p) == 3 && (p + 3)[-2 + zero] == 2 && (p + 3)[(size_t)zero - 1] == 3);
    CHECK(!none && p && none == 0 && 0 != p && either(none, p) == row && (zero ? p : 0) == none);
    CHECK(*++p == 2 && *p-- == 2 && (p += 3) - row == 3 && *(p -= 2) == 2 && p >= row && row - p == -1);
    advance(&p, 2 + zero);
    CHECK(*p == 4 && ((char *)p)[zero] == 4 && *(int *)((char *)p - 8) == 2 && *(int *)(void *)p == 4);
    CHECK(list->items[1] == 8 && list[1].count == 1 && sum(list->items, list->items + list->count) == 15);
    CHECK(*&(list + 1)->items[zero] == 9 && *&list->count == 2 && (char *)list[1].items - (char *)lists == 20);
    CHECK(*copy.at == 2 && copy.rows[1 + zero][1] == 5 && copy.far == tally && *(&cursor)->at++ == 2 && *cursor.at == 3);
    CHECK(head(listed(6).items) == 6 && listed(5).items[zero] == 5 && last(&PRIMES) == 5);
    /* A pointer may lie outside for as long as it is not followed. */
    CHECK(lists[5 + zero].items != none && &row[100 + zero] - row == 100);
}
