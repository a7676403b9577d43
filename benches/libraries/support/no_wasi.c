// Stands in for the system calls that libc links, so that a module has no imports. No file is open.

#include <stdint.h>

#ifdef __wasm__
#define WASI(name) __imported_wasi_snapshot_preview1_##name
#define BAD_FILE(name, ...) int32_t WASI(name)(__VA_ARGS__) { return 8; }
#pragma clang diagnostic ignored "-Wc23-extensions"

BAD_FILE(fd_close, int32_t)
BAD_FILE(fd_fdstat_get, int32_t, int32_t)
BAD_FILE(fd_prestat_dir_name, int32_t, int32_t, int32_t)
BAD_FILE(fd_prestat_get, int32_t, int32_t)
BAD_FILE(fd_read, int32_t, int32_t, int32_t, int32_t)
BAD_FILE(fd_seek, int32_t, int64_t, int32_t, int32_t)
BAD_FILE(fd_write, int32_t, int32_t, int32_t, int32_t)

int32_t WASI(environ_get)(int32_t, int32_t) { return 0; }

int32_t WASI(environ_sizes_get)(uint32_t *count, uint32_t *bytes) {
    *count = *bytes = 0;
    return 0;
}

void WASI(proc_exit)(int32_t) { __builtin_trap(); }
#endif
