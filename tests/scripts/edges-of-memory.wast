;; A loop that leaves the memory traps with all its earlier stores done, and no later ones.
(module
  (memory 1)
  (func (export "count-up") (param $at i32) (param $n i32)
    (loop $iteration
      (i32.store (local.get $at) (local.get $n))
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (br_if $iteration (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0))))

(assert_return (invoke "count-up" (i32.const 64512) (i32.const 256)))
(assert_return (invoke "load" (i32.const 65532)) (i32.const 1))
(assert_trap (invoke "count-up" (i32.const 65000) (i32.const 1000)) "out of bounds")
(assert_return (invoke "load" (i32.const 65532)) (i32.const 867))
;; The end of these iterations wraps around to an address that is in bounds.
(assert_trap (invoke "count-up" (i32.const 65000) (i32.const 0x4000_0010)) "out of bounds")
(assert_return (invoke "load" (i32.const 65532)) (i32.const 0x3fff_ff8b))

;; In a memory of 4 GiB, an index wraps from the last byte to the first.
(module
  (memory 65536)
  (func (export "count-up") (param $at i32) (param $n i32)
    (loop $iteration
      (i32.store (local.get $at) (local.get $n))
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (br_if $iteration (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0))))

(assert_return (invoke "count-up" (i32.const -1000) (i32.const 500)))
(assert_return (invoke "load" (i32.const -4)) (i32.const 251))
(assert_return (invoke "load" (i32.const 0)) (i32.const 250))

;; A function that touches only single bytes has masked indexes, which must not fold the upper half onto the lower.
(module
  (memory 65536)
  (func (export "add") (param $at i32) (param $n i32)
    (loop $iteration
      (i32.store8 (local.get $at) (i32.add (i32.load8_u (local.get $at)) (i32.const 1)))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if $iteration (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0))))

(assert_return (invoke "add" (i32.const 0x7fff_ff00) (i32.const 0x100)))
(assert_return (invoke "add" (i32.const 0x7fff_ff00) (i32.const 0x300)))
(assert_return (invoke "add" (i32.const 0x8000_0100) (i32.const 0x100)))
(assert_return (invoke "load" (i32.const 0x7fff_fffe)) (i32.const 0x0101_0202))
(assert_return (invoke "load" (i32.const 0x8000_01fe)) (i32.const 0x0000_0202))
(assert_return (invoke "load" (i32.const 0x100)) (i32.const 0))
