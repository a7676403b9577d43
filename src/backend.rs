//! Runs Cranelift's back end, whose entry differs between releases.

/// Compiles the function in a `&mut Context` to a stencil. `is_late` says that it has been through
/// Cranelift's optimizer and the late passes. This is a macro because the stencil's type has no public
/// name in every release.
macro_rules! compile_stencil {
    ($context:ident, $isa:ident, $is_late:ident) => {
        match $is_late.then(|| $crate::broadcasts::fuse($context, $isa)) {
            Some(Err(error)) => Err(error),
            Some(Ok(true)) => $isa.compile_function(
                &$context.func,
                &$context.domtree,
                #[cfg(feature = "cranelift-0.139")]
                &$context.loop_analysis,
                #[cfg(not(feature = "cranelift-0.134"))]
                &mut Default::default(),
                $context.want_disasm,
                &mut Default::default(),
            ),
            _ => $context.compile_stencil($isa, &mut Default::default()),
        }
    };
}

pub(crate) use compile_stencil;
