//! Finds the distances at which a vector body would wait for its own stores.
//!
//! A load of what an earlier group stored makes a recurrence through memory. If the load lies within
//! one store, the processor forwards the data. If not, the load stalls until the stores have reached
//! the cache. Either way the vector loop needs that long for the groups in between, so it gains only
//! if the scalar loop needs longer for them.

use crate::budget::Exhausted;
use crate::loops::analysis::{Stall, Streams};
use crate::loops::cost::{self, FORWARDING, FORWARDING_STALL, ISSUE_WIDTH};
use crate::loops::kernel::VectorBody;

/// The stalls of `body`, for groups of `group` iterations that take `scalar` instructions in the
/// original.
pub(super) fn stalls(
    body: &VectorBody,
    streams: &Streams,
    group: i64,
    scalar: f64,
) -> Result<Vec<Stall>, Exhausted> {
    let (heights, mut stalls) = (cost::heights(body), Vec::new());
    for &vector in &body.vectors {
        let Some((load, size)) = body.code.loaded(vector) else {
            continue;
        };
        body.code.budget.spend(2 * body.stores.len())?;
        let stride = streams.0[load.stream].stride;
        // Streams of different strides soon drift apart.
        let stores = body.stores.iter().filter(|_| stride != 0);
        for store in stores.filter(|store| streams.0[store.place.stream].stride == stride) {
            let spread = store.stride * i64::from(store.ty.lane_count() - 1);
            let end = spread.max(0) + i64::from(store.ty.lane_type().bytes());
            let (level, step) = (load.offset - store.place.offset, stride * group);
            let too_near = |wait: u32| {
                let groups = (f64::from((wait + heights[vector]) * ISSUE_WIDTH) / scalar.max(1.0))
                    .ceil() as u32;
                let [next, last] = [1, i64::from(groups) - 1].map(|lag| level + lag * step);
                (groups > 1)
                    .then(|| next.min(last) - end + 1..=next.max(last) + size - spread.min(0) - 1)
            };
            stalls.extend(too_near(FORWARDING_STALL).map(|stalled| Stall {
                store: store.place.stream,
                load: load.stream,
                stalled,
                grid: (store.is_contiguous() && step % size == 0).then_some((level, size)),
                forwarded: too_near(FORWARDING),
            }));
        }
    }
    Ok(stalls)
}
