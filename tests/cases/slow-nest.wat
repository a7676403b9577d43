;; language: wasm
;; note: six loops around nine statements whose subscripts are sums of two counters, in 368 bytes
;; input: 0(3) memory=small-f32
(module
  (memory 1)
  (func (export "diffuse") (param $n i32)
    (local $a i32) (local $b i32) (local $c i32) (local $d i32) (local $e i32) (local $f i32)
    (local.set $a (i32.const 0)) (loop $a
    (local.set $b (i32.const 0)) (loop $b
    (local.set $c (i32.const 0)) (loop $c
    (local.set $d (i32.const 0)) (loop $d
    (local.set $e (i32.const 0)) (loop $e
    (local.set $f (i32.const 0)) (loop $f
      (f32.store (i32.shl (i32.add (local.get $a) (local.get $f)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $d) (local.get $e)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $a) (local.get $b)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $c) (local.get $e)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $b) (local.get $e)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $a) (local.get $f)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $b) (local.get $c)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $a) (local.get $f)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $b) (local.get $f)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $a) (local.get $f)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $c) (local.get $e)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $c) (local.get $e)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $d) (local.get $e)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $b) (local.get $d)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $a) (local.get $d)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $a) (local.get $c)) (i32.const 2)))))
      (f32.store (i32.shl (i32.add (local.get $d) (local.get $e)) (i32.const 2))
        (f32.neg (f32.load (i32.shl (i32.add (local.get $c) (local.get $d)) (i32.const 2)))))
    (br_if $f (i32.lt_s (local.tee $f (i32.add (local.get $f) (i32.const 1))) (local.get $n))))
    (br_if $e (i32.lt_s (local.tee $e (i32.add (local.get $e) (i32.const 1))) (local.get $n))))
    (br_if $d (i32.lt_s (local.tee $d (i32.add (local.get $d) (i32.const 1))) (local.get $n))))
    (br_if $c (i32.lt_s (local.tee $c (i32.add (local.get $c) (i32.const 1))) (local.get $n))))
    (br_if $b (i32.lt_s (local.tee $b (i32.add (local.get $b) (i32.const 1))) (local.get $n))))
    (br_if $a (i32.lt_s (local.tee $a (i32.add (local.get $a) (i32.const 1))) (local.get $n))))))
