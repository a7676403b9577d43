;; Shouts a greeting. The loop that does so has no vector instruction, until Flyjib compiles it:
;;
;;     flyjib run --pass-remarks examples/hello.wat
(module
  (import "wasi_snapshot_preview1" "fd_write"
    (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 256) "hello from a loop that takes sixteen bytes at a time, not just one\n")

  ;; for (i = 0; i < len; i++) dst[i] = src[i] - 'a' < 26 ? src[i] - 32 : src[i];
  (func $to_upper (param $dst i32) (param $src i32) (param $len i32)
    (local $i i32) (local $byte i32)
    (br_if 0 (i32.eqz (local.get $len)))
    (loop $next
      (local.set $byte (i32.load8_u (i32.add (local.get $src) (local.get $i))))
      (i32.store8 (i32.add (local.get $dst) (local.get $i))
        (select
          (i32.sub (local.get $byte) (i32.const 32))
          (local.get $byte)
          (i32.lt_u (i32.sub (local.get $byte) (i32.const 97)) (i32.const 26))))
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (br_if $next (i32.ne (local.get $i) (local.get $len)))))

  (func (export "_start")
    (call $to_upper (i32.const 512) (i32.const 256) (i32.const 67))
    ;; Write one buffer, described at address 0, to stdout.
    (i32.store (i32.const 0) (i32.const 512))
    (i32.store (i32.const 4) (i32.const 67))
    (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
