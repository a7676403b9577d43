;; Two modules, and an adapter between them.
(component
  (component $inner
    (core module $m (func (export "double") (param i32) (result i32)
      (i32.shl (local.get 0) (i32.const 1))))
    (core instance $i (instantiate $m))
    (func (export "double") (param "x" u32) (result u32) (canon lift (core func $i "double"))))
  (component $outer
    (import "double" (func $double (param "x" u32) (result u32)))
    (core func $lowered (canon lower (func $double)))
    (core module $m
      (import "" "double" (func $double (param i32) (result i32)))
      (func (export "quadruple") (param i32) (result i32) (call $double (call $double (local.get 0)))))
    (core instance $i (instantiate $m (with "" (instance (export "double" (func $lowered))))))
    (func (export "quadruple") (param "x" u32) (result u32) (canon lift (core func $i "quadruple"))))
  (instance $inner (instantiate $inner))
  (instance $outer (instantiate $outer (with "double" (func $inner "double"))))
  (export "quadruple" (func $outer "quadruple"))
  (export "test:math/twice" (instance $inner)))
