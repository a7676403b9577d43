;; The store's address seems to depend on data, so the scan dismisses a loop that the vectorizer would take.
(module (memory 1)
  (func (export "f") (param $p i32) (param $n i32) (local $i i32) (local $x i32)
    (loop $next
      (local.set $x (i32.load8_u (i32.add (local.get $p) (local.get $i))))
      (i32.store8
        (i32.add (i32.add (local.get $p) (local.get $i)) (i32.sub (local.get $x) (local.get $x)))
        (i32.add (local.get $x) (i32.const 1)))
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (br_if $next (i32.ne (local.get $i) (local.get $n))))))
