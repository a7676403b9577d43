;; The first stream's vectors write back the floats that it only loads. The second stream's first
;; store is one of those, and must not be undone.
(module
  (memory 1)
  (func $roots (param $a i32) (param $b i32) (param $n i32)
    (loop $iteration
      (drop (f32.load (local.get $b)))
      (f32.store offset=0 (local.get $a) (f32.sqrt (f32.load offset=4 (local.get $a))))
      (f32.store offset=8 (local.get $a) (f32.sqrt (f32.load offset=12 (local.get $a))))
      (f32.store offset=16 (local.get $a) (f32.sqrt (f32.load offset=20 (local.get $a))))
      (f32.store offset=24 (local.get $a) (f32.sqrt (f32.load offset=28 (local.get $a))))
      (f32.store offset=0 (local.get $b) (f32.const 9))
      (f32.store offset=8 (local.get $b) (f32.const 9))
      (f32.store offset=16 (local.get $b) (f32.const 9))
      (f32.store offset=24 (local.get $b) (f32.const 9))
      (local.set $a (i32.add (local.get $a) (i32.const 32)))
      (local.set $b (i32.add (local.get $b) (i32.const 32)))
      (br_if $iteration (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  (func (export "first") (param $a i32) (param $b i32) (result f32)
    (call $roots (local.get $a) (local.get $b) (i32.const 100))
    (f32.load (local.get $b))))

(assert_return (invoke "first" (i32.const 0) (i32.const 28)) (f32.const 9))
(assert_return (invoke "first" (i32.const 8192) (i32.const 16384)) (f32.const 9))
