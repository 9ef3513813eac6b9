/* Shared by suite.cu and suite.cl, as the suites share a header between their versions. */
#ifndef COMMON_H
#define COMMON_H

#ifndef DATA_TYPE
#define DATA_TYPE float
#endif
#define BLOCK 64
#define BINS 16

typedef DATA_TYPE real;
typedef unsigned int count_t;
typedef struct { int first_edge; int edges; } Node;
typedef struct { char sign; double scale; short offset; } Settings;

#endif
