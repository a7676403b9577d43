;; Each rounding is defined by four earlier ones, 18 levels deep.
;; A walk over all the definitions would take 4^18 steps.
(module (memory 1)
 (func (export "f") (param $a i32) (param $b i32) (param $c i32) (param $d i32) (result i32)
  (local $i i32) (local $j i32) (local $x i32)
  (loop $o
   (local.set $j (i32.const 0))
   (loop $in
    (local.set $x (local.get $j))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -2)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -2)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -2)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -2)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -4)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -4)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -4)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -4)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -8)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -8)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -8)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -8)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -16)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -16)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -16)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -16)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -32)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -32)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -32)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -32)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -64)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -64)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -64)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -64)))))
    (local.set $x (i32.shr_u (local.get $x) (i32.const 6)))
    (i32.store8 (local.get $x) (i32.const 1))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -2)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -2)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -2)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -2)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -4)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -4)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -4)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -4)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -8)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -8)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -8)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -8)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -16)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -16)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -16)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -16)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -32)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -32)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -32)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -32)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -64)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -64)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -64)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -64)))))
    (local.set $x (i32.shr_u (local.get $x) (i32.const 6)))
    (i32.store8 (local.get $x) (i32.const 1))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -2)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -2)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -2)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -2)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -4)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -4)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -4)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -4)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -8)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -8)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -8)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -8)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -16)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -16)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -16)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -16)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -32)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -32)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -32)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -32)))))
    (local.set $x (i32.add
     (i32.add (i32.and (i32.add (local.get $x) (local.get $a)) (i32.const -64)) (i32.and (i32.add (local.get $x) (local.get $b)) (i32.const -64)))
     (i32.add (i32.and (i32.add (local.get $x) (local.get $c)) (i32.const -64)) (i32.and (i32.add (local.get $x) (local.get $d)) (i32.const -64)))))
    (local.set $x (i32.shr_u (local.get $x) (i32.const 6)))
    (i32.store8 (local.get $x) (i32.const 1))
    (br_if $in (i32.ne (local.tee $j (i32.add (local.get $j) (i32.const 1))) (i32.const 2))))
   (br_if $o (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 2))))
  (i32.load8_u (i32.const 0))))
(assert_return (invoke "f" (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)) (i32.const 1))
