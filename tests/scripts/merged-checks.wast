;; Accesses that share a check trap where the original does, with the same stores done.
(module
  (memory 1 2)
  (func (export "fields") (param $at i32)
    (loop
      (i32.store8 (local.get $at) (i32.const 1))
      (i32.store8 offset=1 (local.get $at) (i32.const 2))
      (i32.store8 offset=8 (local.get $at) (i32.const 3))
      (i32.store8 offset=2 (local.get $at) (i32.const 4))))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0))))

(assert_trap (invoke "fields" (i32.const 65532)) "out of bounds")
(assert_return (invoke "load" (i32.const 65532)) (i32.const 0x0201))

;; In a memory of 4 GiB, an unrolled group may wrap around to a valid address.
(module
  (memory 65536)
  (func (export "group") (param $at i32) (result i32)
    (loop
      (i32.store (local.get $at) (i32.const 5))
      (i32.store (i32.add (local.get $at) (i32.const 4)) (i32.const 6))
      (i32.store (i32.add (local.get $at) (i32.const 8)) (i32.const 7)))
    (i32.load (i32.const 0))))

(assert_return (invoke "group" (i32.const -4)) (i32.const 6))
