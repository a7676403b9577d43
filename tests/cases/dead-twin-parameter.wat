;; language: wasm
;; note: a parameter that nothing reads once stood for a live one with equal constants
;; settings: --passes=loop-form,thread-jumps
(func (result i64) (local $sum i64)
(local $i32_1 i32)
(block (loop (local.set $i32_1 (i32.const 0))
(i32.const 0) (br_if 1) (br 0)))
(if (if (result i32) (i32.const 0) (then (if (if (result i32) (i32.const 0) (then
(local.set $i32_1 (i32.const 0))

 (i32.const 1)) (else

 (f64.ge (f64.const 0) (f64.const 0)))) (then
))

 (i32.const 1)) (else
 (i32.lt_s (i32.const 0) (i32.const 0)))) (then
))
(local.set $sum (i64.extend_i32_s (local.get $i32_1)))
(local.get $sum))
