;; language: wasm
;; note: threading a jump must leave it plain that scratch memory is cleared
;; settings: --fuel --async --inlining --cpu=ssse3 --passes=copy-prop,lower-ownership,sroa,loop-nest-stress,loop-nest,vectorize,cheap-polls,thread-jumps,merge-checks,pin-stores,local-dataflow
;; input: 0(60480, 59112, 61848) memory=small-f64 fuel=19310
;; input: 0(54832, 53480, 49792) memory=small-f64 fuel=23257
;; input: 0(32440, 31088, 33984) memory=small-f64 interrupts=7653346
;; input: 0(2504, 3848, 5200) memory=small-f64
;; input: 0(32592, 33936, 35280) memory=small-f64 interrupts=3846602
;; input: 0(1112, 6176, 1464) memory=small-f64
;; input: 0(36136, 34592, 30904) memory=boundary-f64 interrupts=5923826
;; input: 0(64424, 65792, 60712) memory=boundary-f64
;; input: 0(61640, 56408, 56448) memory=small-f64 fuel=10771
(module
  (memory (export "memory0") i32 1)
  (func (export "run") (param $v2 i32) (param $v10 i32) (param $v14 i32) (result i64) (call $kernel (local.get $v2) (local.get $v10) (local.get $v14)))
  (func $kernel (param $v2 i32) (param $v10 i32) (param $v14 i32) (result i64)
    (local $v0 i64) (local $v1 i32) (local $v3 i32) (local $v4 i32) (local $v5 i32) (local $v6 i32) (local $v7 i32) (local $v8 i32) (local $v9 i32) (local $v11 i32) (local $v12 i32) (local $v13 i32) (local $v15 i32) (local $v16 i32) (local $v17 f64) (local $v18 f64)
    (local.set $v1 (i32.const 0))
    (local.set $v3 (i32.add (local.get $v2) (i32.shl (i32.shl (local.get $v1) (i32.const 3)) (i32.const 3))))
    (local.set $v4 (i32.shl (i32.mul (local.get $v1) (i32.const 22)) (i32.const 3)))
    (block $done0 (loop $again0
      (local.set $v5 (i32.const 0))
      (local.set $v6 (i32.add (local.get $v3) (i32.shl (local.get $v5) (i32.const 3))))
      (local.set $v7 (i32.const 8))
      (block $done1 (loop $again1
        (v128.store (local.get $v6) (f64x2.splat (f64.const 0.0)))
        (v128.store offset=16 (local.get $v6) (f64x2.splat (f64.const 0.0)))
        (local.set $v6 (i32.add (local.get $v6) (i32.const 32)))
        (local.set $v5 (i32.add (local.get $v5) (i32.const 4)))
        (local.set $v7 (i32.add (local.get $v7) (i32.const -4)))
        (br_if $again1 (i32.ne (local.get $v7) (i32.const 0)))))
      (local.set $v8 (i32.const 0))
      (local.set $v9 (i32.add (local.get $v3) (i32.shl (local.get $v8) (i32.const 3))))
      (local.set $v11 (i32.add (local.get $v10) (i32.shl (local.get $v8) (i32.const 3))))
      (local.set $v12 (i32.add (local.get $v9) (i32.const 64)))
      (block $done1 (loop $again1
        (local.set $v13 (i32.const 0))
        (local.set $v15 (i32.add (i32.add (local.get $v14) (local.get $v4)) (i32.shl (local.get $v13) (i32.const 3))))
        (local.set $v16 (i32.add (local.get $v11) (i32.shl (i32.shl (local.get $v13) (i32.const 3)) (i32.const 3))))
        (block $done2 (loop $again2
          (local.set $v17 (f64.load (local.get $v9)))
          (local.set $v18 (f64.mul (f64.mul (f64.const 0.7142857142857143) (f64.load (local.get $v15))) (f64.load (local.get $v16))))
          (f64.store (local.get $v9) (select (local.get $v18) (local.get $v17) (f64.lt (local.get $v17) (local.get $v18))))
          (local.set $v15 (i32.add (local.get $v15) (i32.const 8)))
          (local.set $v16 (i32.add (local.get $v16) (i32.const 64)))
          (local.set $v13 (i32.add (local.get $v13) (i32.const 1)))
          (br_if $again2 (i32.ne (local.get $v13) (i32.const 21)))))
        (local.set $v9 (i32.add (local.get $v9) (i32.const 8)))
        (local.set $v11 (i32.add (local.get $v11) (i32.const 8)))
        (local.set $v8 (i32.add (local.get $v8) (i32.const 1)))
        (br_if $again1 (i32.ne (local.get $v9) (local.get $v12)))))
      (local.set $v3 (i32.add (local.get $v3) (i32.const 64)))
      (local.set $v4 (i32.add (local.get $v4) (i32.const 176)))
      (local.set $v1 (i32.add (local.get $v1) (i32.const 1)))
      (br_if $again0 (i32.ne (local.get $v1) (i32.const 21)))))
    (return (local.get $v0))))
