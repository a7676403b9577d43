;; The inner loop rolls up to 2i - 1 iterations, which is -1 for i = 0.
;; The store after it must not be added to that count.
;; The last loop sweeps columns, so that the nest is worth a fast copy.
(module (memory 128)
 (func (export "f") (param $n i32) (result i32) (local $i i32) (local $j i32) (local $p i32) (local $q i32)
  (loop $o
   (local.set $p (i32.add (i32.shl (local.get $i) (i32.const 10)) (i32.const 64)))
   (local.set $j (i32.const 0))
   (block $x (loop $a
    (br_if $x (i32.ge_s (local.get $j) (local.get $i)))
    (i32.store (i32.add (local.get $p) (i32.shl (local.get $j) (i32.const 3))) (i32.const 7))
    (if (i32.lt_s (i32.add (local.get $j) (i32.const 1)) (local.get $i)) (then
     (i32.store (i32.add (i32.add (local.get $p) (i32.const 4)) (i32.shl (local.get $j) (i32.const 3))) (i32.const 7))))
    (local.set $j (i32.add (local.get $j) (i32.const 1)))
    (br $a)))
   (i32.store (i32.add (i32.sub (local.get $p) (i32.const 4)) (i32.shl (local.get $i) (i32.const 3))) (i32.const 7))
   (local.set $j (i32.const 0))
   (loop $b
    (local.set $q (i32.add (i32.shl (local.get $i) (i32.const 2)) (i32.mul (local.get $j) (i32.const 4000))))
    (f32.store offset=4000000 (local.get $q) (f32.add (f32.load offset=4000000 (local.get $q)) (f32.const 1)))
    (br_if $b (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 1))) (i32.const 1000))))
   (br_if $o (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
  (i32.load (i32.const 60))))
(assert_return (invoke "f" (i32.const 100)) (i32.const 7))
