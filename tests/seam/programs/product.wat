;; `run(n, depth)` multiplies a matrix by the transpose of another, so many calls down, and returns a
;; hash of the product.
(module
  (memory 4)
  (func $product (param $c i32) (param $a i32) (param $b i32) (param $n i32)
    (local $i i32) (local $j i32) (local $k i32) (local $sum f64)
    (loop $rows
      (local.set $j (i32.const 0))
      (loop $columns
        (local.set $k (i32.const 0))
        (local.set $sum (f64.const 0))
        (loop $terms
          (local.set $sum (f64.add (local.get $sum) (f64.mul
            (f64.load (i32.add (local.get $a)
              (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $k)) (i32.const 3))))
            (f64.load (i32.add (local.get $b)
              (i32.shl (i32.add (i32.mul (local.get $j) (local.get $n)) (local.get $k)) (i32.const 3)))))))
          (br_if $terms (i32.lt_s (local.tee $k (i32.add (local.get $k) (i32.const 1))) (local.get $n))))
        (f64.store (i32.add (local.get $c)
          (i32.shl (i32.add (i32.mul (local.get $i) (local.get $n)) (local.get $j)) (i32.const 3)))
          (local.get $sum))
        (br_if $columns (i32.lt_s (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n))))
      (br_if $rows (i32.lt_s (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
  (func $descend (param $n i32) (param $depth i32)
    (if (local.get $depth)
      (then (call $descend (local.get $n) (i32.sub (local.get $depth) (i32.const 1))))
      (else (call $product (i32.const 0) (i32.const 0x10000) (i32.const 0x20000) (local.get $n)))))
  (func (export "run") (param $n i32) (param $depth i32) (result i64)
    (local $at i32) (local $hash i64)
    (loop $fill
      (f64.store offset=0x10000 (local.get $at) (f64.sqrt (f64.convert_i32_s (local.get $at))))
      (br_if $fill (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const 0x20000))))
    (call $descend (local.get $n) (local.get $depth))
    (local.set $at (i32.const 0x10000))
    (loop $digest
      (local.set $hash (i64.add (i64.rotl (local.get $hash) (i64.const 7))
        (i64.load (local.tee $at (i32.sub (local.get $at) (i32.const 8))))))
      (br_if $digest (local.get $at)))
    (local.get $hash)))
