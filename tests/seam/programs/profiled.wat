;; `run(count, stride)` scales `count` samples that lie `stride` apart, 200 times over.
(module
  (memory 1)
  (data (i32.const 0) "some samples to start with")
  (func $never (param $at i32)
    (loop $bytes
      (i32.store8 (local.get $at) (i32.const 1))
      (br_if $bytes (local.tee $at (i32.sub (local.get $at) (i32.const 1))))))
  (func $scale (param $count i32) (param $stride i32) (local $from i32) (local $to i32)
    (if (i32.eqz (local.get $stride))
      (then
        (loop $clear
          (i32.store8 (local.get $count) (i32.const 0))
          (br_if $clear (local.tee $count (i32.sub (local.get $count) (i32.const 1)))))
        (return)))
    (loop $samples
      (i32.store8 offset=8192 (local.get $to) (i32.add (i32.load8_u (local.get $from)) (i32.const 5)))
      (local.set $from (i32.add (local.get $from) (local.get $stride)))
      (local.set $to (i32.add (local.get $to) (i32.const 1)))
      (br_if $samples (i32.ne (local.get $to) (local.get $count)))))
  ;; Most numbers are of the first kind.
  (func $kind (param $number i32) (result i32)
    (block (block (block (block (block
      (br_table 0 1 2 3 4
        (select (i32.const 0) (i32.shr_u (local.get $number) (i32.const 4)) (i32.and (local.get $number) (i32.const 15)))))
      (return (i32.const 11)))
      (return (i32.const 23)))
      (return (i32.const 37)))
      (return (i32.const 41)))
    (i32.const 59))
  (func (export "run") (param $count i32) (param $stride i32) (result i32) (local $round i32) (local $sum i32) (local $i i32)
    (loop $rounds
      (call $scale (local.get $count) (local.get $stride))
      (local.set $i (i32.const 40))
      (loop $kinds
        (local.set $sum (i32.add (local.get $sum) (call $kind (i32.add (local.get $round) (local.get $i)))))
        (br_if $kinds (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))
      (br_if $rounds (i32.ne (local.tee $round (i32.add (local.get $round) (i32.const 1))) (i32.const 200))))
    (i32.add (local.get $sum) (i32.load offset=8196 (i32.const 0)))))
