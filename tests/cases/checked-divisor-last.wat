;; language: wasm
;; note: Without signals, the check of the divisor is the last exit of an iteration.
;; settings: --bounds=no-signals --passes=vectorize
;; input: 0(400, 7) memory=random-i32
;; input: 0(400, 0) memory=random-i32
(module
  (memory (export "memory") 1)
  (func (export "run") (param $v4 i32) (param $v6 i32) (result i64)
    (local $v0 i64) (local $v1 i32) (local $v3 i32) (local $v5 f64)
    (block $done0 (loop $again0
      (br_if $done0 (i32.eq (local.get $v1) (local.get $v4)))
      (local.set $v5 (f64.load (local.get $v1)))
      (local.set $v3 (i32.rem_s (i32.trunc_sat_f64_s (local.get $v5)) (local.get $v6)))
      (local.set $v1 (i32.add (local.get $v1) (i32.const 1)))
      (br $again0)))
    (local.set $v0 (i64.extend_i32_u (local.get $v3)))
    (local.get $v0)))
