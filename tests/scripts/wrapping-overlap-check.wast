;; The second half of the check before a vector loop matters only where the first fails, and that
;; is known only if the first does not wrap.
(module
  (memory 64)
  (func $add_rows (param $n i32) (param $m i32) (param $a i32) (param $c i32) (param $d i32) (param $p i32) (param $q i32)
    (local $i i32) (local $j i32) (local $to i32)
    (loop $rows
      (if (i32.or (i32.ge_s (i32.add (local.get $i) (local.get $d)) (i32.const 10))
                  (i32.lt_u (i32.add (local.get $q) (local.get $i)) (local.get $p)))
        (then
          (local.set $j (i32.const 0))
          (loop $columns
            (local.set $to (i32.add (local.get $c) (i32.shl (local.get $j) (i32.const 4))))
            (v128.store (local.get $to) (i32x4.add (v128.load (local.get $to))
              (v128.load (i32.add (local.get $a)
                (i32.shl (i32.add (i32.mul (local.get $i) (local.get $m)) (local.get $j)) (i32.const 4))))))
            (br_if $columns (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $m))))))
      (br_if $rows (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  (func (export "rows_added") (param $d i32) (param $p i32) (param $q i32) (result i32)
    (memory.fill (i32.const 0) (i32.const 0) (i32.const 65536))
    (memory.fill (i32.const 65536) (i32.const 1) (i32.const 1000000))
    (call $add_rows (i32.const 100) (i32.const 100) (i32.const 65536) (i32.const 0) (local.get $d) (local.get $p) (local.get $q))
    (i32.load8_u (i32.const 0))))

(assert_return (invoke "rows_added" (i32.const 0) (i32.const 5000) (i32.const 4990)) (i32.const 100))
(assert_return (invoke "rows_added" (i32.const -50) (i32.const 5000) (i32.const 4990)) (i32.const 50))
(assert_return (invoke "rows_added" (i32.const 2147483642) (i32.const 5000) (i32.const 6000)) (i32.const 6))
