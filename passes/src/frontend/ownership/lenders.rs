//! Which references need no count of their own, because others keep them alive.
//!
//! A field lives through its parent, and a block parameter through all that is passed to it.
//! Following these links ends at the lenders: references that do hold counts, or none at all for
//! what the caller keeps alive. The search is optimistic, so a walk down a borrowed list is
//! borrowed all the way around its loop.

use super::counts::Counts;
use super::form::{Form, Origin, Passed, Ref};
use crate::budget::{Budget, Exhausted};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::Function;
use smallvec::{SmallVec, smallvec};

const MAX_LENDERS: usize = 4;

type List = SmallVec<[Ref; MAX_LENDERS]>;

/// For each reference, its lenders; none if it lives by its own count.
pub(super) struct Lenders(SecondaryMap<Ref, Option<List>>);

impl Lenders {
    /// Finds the lenders of all references but the `denied`, which are known to outlive theirs.
    pub fn of(
        func: &Function,
        form: &Form,
        counts: &Counts,
        denied: &EntitySet<Ref>,
        budget: &Budget,
    ) -> Result<Self, Exhausted> {
        let mut lenders = Self(super::filled(form.refs.len()));
        let may_borrow = |&r: &Ref| {
            !denied.contains(r) && !matches!(form.refs[r].origin, Origin::Owned | Origin::Foreign)
        };
        let mut open: Vec<_> = form.refs.keys().filter(may_borrow).collect();
        open.sort_by_key(|&r| form.flow.rank(form.refs[r].block));
        for &reference in &open {
            lenders.0[reference] = Some(List::new());
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &reference in &open {
                let block = form.refs[reference].block;
                let search = 1 + func.dfg.num_block_params(block) / 16;
                budget.spend(1 + search * form.flow.incoming(block).len())?;
                let found = lenders.find(func, form, counts, reference);
                changed |= found != lenders.0[reference];
                lenders.0[reference] = found;
            }
            open.retain(|&reference| lenders.0[reference].is_some());
        }
        Ok(lenders)
    }

    pub fn get(&self, reference: Ref) -> Option<&[Ref]> {
        self.0[reference].as_deref()
    }

    /// What must hold a count for `reference` to be alive.
    fn keepers(&self, reference: Ref) -> List {
        List::from_slice(self.get(reference).unwrap_or(&[reference]))
    }

    fn find(&self, func: &Function, form: &Form, counts: &Counts, of: Ref) -> Option<List> {
        match form.refs[of].origin {
            Origin::Owned | Origin::Foreign => None,
            Origin::Borrowed => Some(List::new()),
            // What is borrowed from a scope must end with it, and not only with its owner.
            Origin::Field(parent) | Origin::Scope(parent) if form.web(parent).scoped => {
                Some(smallvec![parent])
            }
            Origin::Field(parent) | Origin::Scope(parent) => Some(self.keepers(parent)),
            Origin::Param => self.join(func, form, counts, of),
        }
    }

    fn join(&self, func: &Function, form: &Form, counts: &Counts, param: Ref) -> Option<List> {
        let block = form.refs[param].block;
        let mut all = List::new();
        for &edge in form.flow.incoming(block) {
            let passed = || form.passed(func, edge);
            let (_, Passed::Ref(arg)) = passed().find(|pair| pair.0 == param)? else {
                return None;
            };
            for lender in self.keepers(arg) {
                if counts.entry[block].get(lender) > 0 && outlives(form, lender, param) {
                    all.push(lender);
                    continue;
                }
                // A reborrow: the lender crosses the same edge, and goes on under a new name.
                // Only the first parameter to get it can be that, or two might lend to each other.
                let owns = |&(heir, passed): &(Ref, Passed)| {
                    passed == Passed::Ref(lender) && counts.brought[heir] > 0
                };
                let (heir, _) = passed().find(owns).filter(|pair| pair.0 != param)?;
                all.push(heir);
            }
            all.sort();
            all.dedup();
        }
        (all.len() <= MAX_LENDERS).then_some(all)
    }
}

/// Whether `lender` is still the same object wherever `param` is used.
fn outlives(form: &Form, lender: Ref, param: Ref) -> bool {
    let (outer, inner) = (form.refs[lender].block, form.refs[param].block);
    outer != inner && form.flow.dominates(outer, inner)
}
