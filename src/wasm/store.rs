//! The "cache" through which optimized code goes out.

use super::plugin::Plugin;
use super::{capture, level, lock};
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Mutex};
use wasmtime::CacheStore;

/// One engine's `CacheStore`. It must exist before the engine does, so it starts with no plug-in.
///
/// A clone of the engine's `Config` holds it too, so any engine may be the one that asks.
#[derive(Default)]
pub(super) struct Socket {
    plugin: Mutex<Option<Arc<Plugin>>>,
}

impl Socket {
    pub fn plug(&self, plugin: Option<Plugin>) {
        *lock(&self.plugin) = plugin.map(Arc::new);
    }
}

impl CacheStore for Socket {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        let captured = capture::take();
        let plugin = lock(&self.plugin).clone()?;
        if let Some(answer) = captured.and_then(|captured| plugin.serve(captured, key)) {
            return answer.blob.map(Cow::Owned);
        }
        if level::is_too_low() {
            plugin.note_deafness();
        } else {
            capture::unless_trampoline(move |symbol| plugin.note_unseen(symbol));
        }
        None
    }

    fn insert(&self, _key: &[u8], _value: Vec<u8>) -> bool {
        false
    }
}

impl fmt::Debug for Socket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Flyjib")
    }
}
