;; language: wasm
;; note: six loops, of which only the inner two are in a subscript, so that tiles make a path of eight
;; input: 0(1024, 2, 3, 1, 9) memory=small-f32
(module
  (memory (export "memory") 1)
  (func (export "fade") (param $trail i32) (param $scenes i32) (param $frames i32) (param $samples i32) (param $side i32)
    (local $a i32) (local $b i32) (local $c i32) (local $d i32) (local $row i32) (local $column i32) (local $cell i32)
    (loop $a
    (local.set $b (i32.const 0)) (loop $b
    (local.set $c (i32.const 0)) (loop $c
    (local.set $d (i32.const 0)) (loop $d
    (local.set $row (i32.const 0)) (loop $row
    (local.set $column (i32.const 0)) (loop $column
      (local.set $cell (i32.add (local.get $trail)
        (i32.shl (i32.add (i32.mul (local.get $row) (local.get $side)) (local.get $column)) (i32.const 2))))
      (f32.store (local.get $cell) (f32.mul (f32.load (local.get $cell)) (f32.const 0.97)))
    (br_if $column (i32.ne (local.tee $column (i32.add (local.get $column) (i32.const 1))) (local.get $side))))
    (br_if $row (i32.ne (local.tee $row (i32.add (local.get $row) (i32.const 1))) (local.get $side))))
    (br_if $d (i32.ne (local.tee $d (i32.add (local.get $d) (i32.const 1))) (local.get $samples))))
    (br_if $c (i32.ne (local.tee $c (i32.add (local.get $c) (i32.const 1))) (local.get $samples))))
    (br_if $b (i32.ne (local.tee $b (i32.add (local.get $b) (i32.const 1))) (local.get $frames))))
    (br_if $a (i32.ne (local.tee $a (i32.add (local.get $a) (i32.const 1))) (local.get $scenes))))))
