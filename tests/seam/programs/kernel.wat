(module
  (memory (export "memory") 1)
  (func $add (export "add") (param $dst i32) (param $src i32) (param $len i32)
    (local $i i32)
    (loop $next
      (i32.store8 (i32.add (local.get $dst) (local.get $i))
        (i32.add (i32.load8_u (i32.add (local.get $src) (local.get $i))) (i32.const 1)))
      (local.set $i (i32.add (local.get $i) (i32.const 1)))
      (br_if $next (i32.ne (local.get $i) (local.get $len))))))
