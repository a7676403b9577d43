;; language: wasm
;; note: a parameter that nothing reads must not stand for a live one with equal constants
;; settings: --passes=loop-form,thread-jumps
;; input: 0() memory=zero-i8
(func (export "f") (result i64) (local $sum i64) (local $twin i32)
  (block
    (loop (local.set $twin (i32.const 0)) (br_if 1 (i32.const 1)) (br 0)))
  (if
    (if (result i32) (i32.const 0)
      (then
        (if
          (if (result i32) (i32.const 0)
            (then (local.set $twin (i32.const 0)) (i32.const 1))
            (else (f64.ge (f64.const 0) (f64.const 0))))
          (then))
        (i32.const 1))
      (else (i32.lt_s (i32.const 0) (i32.const 0))))
    (then))
  (local.set $sum (i64.extend_i32_s (local.get $twin)))
  (local.get $sum))
