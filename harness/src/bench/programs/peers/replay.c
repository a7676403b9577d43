// Repeats a trace on the module that `wasm2c` translated. The argument is the trace's file.

#include "m.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WRITE, CALL, PAGE = 65536 };

static Z_m_instance_t instance;
static wasm_rt_memory_t imported, *memory = &imported;

static u32 resize_heap(u32 bytes) {
    u32 pages = ((u64)bytes + PAGE - 1) / PAGE;
    return pages <= memory->pages || wasm_rt_grow_memory(memory, pages - memory->pages) != UINT32_MAX;
}

// Defines the imports, `instantiate` and `call`.
#include "glue.h"

static u64 now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

int main(int argc, char **argv) {
    FILE *trace = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!trace) return fputs("cannot open the trace\n", stderr), 1;
    wasm_rt_init();
    instantiate();

    u64 spent = 0;
    for (u32 event[3]; fread(event, sizeof event, 1, trace);) {
        if (event[0] == WRITE) {
            fread(memory->data + event[1], 1, event[2], trace);
            fseek(trace, -event[2] % 4, SEEK_CUR);
            continue;
        }
        u32 args[event[2] + 1];
        fread(args, sizeof args, 1, trace);
        u64 start = now();
        u32 result = call(event[1], args);
        spent += now() - start;
        if (result != args[event[2]]) return fputs("a result is not stock's\n", stderr), 1;
    }

    u32 checksum = 0;
    for (u64 at = 0; at < (u64)memory->pages * PAGE; at += 4) {
        u32 word;
        memcpy(&word, memory->data + at, 4);
        checksum = checksum * 31 + word;
    }
    printf("%llu %u\n", (unsigned long long)spent, checksum);
}
