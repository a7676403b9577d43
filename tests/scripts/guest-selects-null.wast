;; A guest's own choice of null is no bounds guard, so its condition may come from a fast copy.
(module
  (memory 1)
  (type $seven (func (result i32)))
  (func $seven (type $seven) (i32.const 7))
  (elem declare func $seven)
  (func (export "call-if-clear") (param $end i32) (result i32)
    (local $at i32) (local $any i32)
    (loop $iteration
      (local.set $any (i32.or (local.get $any) (i32.load (local.get $at))))
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (br_if $iteration (i32.lt_u (local.get $at) (local.get $end))))
    (call_ref $seven
      (select (result (ref null $seven)) (ref.null $seven) (ref.func $seven) (local.get $any)))))

(assert_return (invoke "call-if-clear" (i32.const 4000)) (i32.const 7))
