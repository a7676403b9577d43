;; A nest that would gain from interchange, where an index wraps, where the test's own sums would
;; wrap, and where the nest runs off the memory midway. The original's memory and trap must result.
(module
  (memory 1)
  ;; for j < n: for i < n: a[i * stride + j] = 3 * a[i * stride + j] + 1
  (func (export "columns") (param $a i32) (param $n i32) (param $stride i32)
    (local $i i32) (local $j i32) (local $cell i32)
    (loop $columns
      (local.set $i (i32.const 0))
      (loop $rows
        (local.set $cell
          (i32.add (local.get $a)
            (i32.shl (i32.add (i32.mul (local.get $i) (local.get $stride)) (local.get $j)) (i32.const 2))))
        (i32.store (local.get $cell)
          (i32.add (i32.mul (i32.load (local.get $cell)) (i32.const 3)) (i32.const 1)))
        (br_if $rows (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
      (br_if $columns (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $n)))))

  ;; for i < n: clear row i of c; for k < n: for j < n: if b[k][j] > 4 { c[i][j] += b[k][j] };
  ;; copy that row to d
  (func (export "rows") (param $c i32) (param $b i32) (param $d i32) (param $n i32)
    (local $i i32) (local $j i32) (local $k i32) (local $bytes i32) (local $cell i32) (local $x i32)
    (local.set $bytes (i32.shl (local.get $n) (i32.const 2)))
    (loop $rows
      (memory.fill (local.get $c) (i32.const 1) (local.get $bytes))
      (local.set $k (i32.const 0))
      (loop $sum
        (local.set $j (i32.const 0))
        (loop $columns
          (local.set $cell (i32.add (local.get $c) (local.get $j)))
          (local.set $x
            (i32.load (i32.add (local.get $b) (i32.add (i32.mul (local.get $k) (local.get $bytes)) (local.get $j)))))
          (if (i32.gt_s (local.get $x) (i32.const 4))
            (then (i32.store (local.get $cell) (i32.add (i32.load (local.get $cell)) (local.get $x)))))
          (br_if $columns (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 4))) (local.get $bytes))))
        (br_if $sum (i32.ne (local.tee $k (i32.add (local.get $k) (i32.const 1))) (local.get $n))))
      (memory.copy (local.get $d) (local.get $c) (local.get $bytes))
      (local.set $c (i32.add (local.get $c) (local.get $bytes)))
      (local.set $d (i32.add (local.get $d) (local.get $bytes)))
      (br_if $rows (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))

  (func (export "digest") (result i64)
    (local $at i32) (local $hash i64)
    (loop $words
      (local.set $hash (i64.add (i64.mul (local.get $hash) (i64.const 31)) (i64.load32_u (local.get $at))))
      (br_if $words (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 65536))))
    (local.get $hash)))

;; Well behaved, and ending with the memory.
(assert_return (invoke "columns" (i32.const 0) (i32.const 40) (i32.const 40)))
(assert_return (invoke "digest") (i64.const 0x2eff72911214e400))
(assert_return (invoke "columns" (i32.const 59136) (i32.const 40) (i32.const 40)))
(assert_return (invoke "digest") (i64.const 0xb2ad1708d009c800))
(assert_return (invoke "columns" (i32.const 0) (i32.const 30) (i32.const 41)))
(assert_return (invoke "digest") (i64.const 0x1bd605318ae0dc00))

;; Each row wraps back to the one before, or to the next.
(assert_return (invoke "columns" (i32.const 0) (i32.const 40) (i32.const 1073741824)))
(assert_return (invoke "digest") (i64.const 0x9c95cb6cfb40800))
(assert_return (invoke "columns" (i32.const 4) (i32.const 40) (i32.const 1073741864)))
(assert_return (invoke "digest") (i64.const 0x4293b7cfbd6dda28))

;; The start lies just below the wrap.
(assert_trap (invoke "columns" (i32.const -8) (i32.const 40) (i32.const 40)) "out of bounds")
(assert_return (invoke "digest") (i64.const 0x4293b7cfbd6dda28))

;; One byte too far, and far too far.
(assert_trap (invoke "columns" (i32.const 59137) (i32.const 40) (i32.const 40)) "out of bounds")
(assert_return (invoke "digest") (i64.const 0x9de04aae3230196a))
(assert_trap (invoke "columns" (i32.const 62000) (i32.const 40) (i32.const 40)) "out of bounds")
(assert_return (invoke "digest") (i64.const 0xa4b2922be1974229))
(assert_trap (invoke "columns" (i32.const 0) (i32.const 40) (i32.const 67108863)) "out of bounds")
(assert_return (invoke "digest") (i64.const 0x4fead5750c91cfe0))

;; Rows that are filled and copied: apart, overlapping, and off the end.
(assert_return (invoke "rows" (i32.const 10000) (i32.const 0) (i32.const 20000) (i32.const 37)))
(assert_return (invoke "digest") (i64.const 0xa6461b232194b452))
(assert_return (invoke "rows" (i32.const 10000) (i32.const 0) (i32.const 10004) (i32.const 37)))
(assert_return (invoke "digest") (i64.const 0x26f2a023d458f3e4))
(assert_return (invoke "rows" (i32.const 64) (i32.const 0) (i32.const 20000) (i32.const 37)))
(assert_return (invoke "digest") (i64.const 0xd109abd444017fbd))
(assert_trap (invoke "rows" (i32.const 10000) (i32.const 0) (i32.const 62000) (i32.const 37)) "out of bounds")
(assert_return (invoke "digest") (i64.const 0xe7f51e8a3b296c18))
