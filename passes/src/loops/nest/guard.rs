//! Conditions on counters and parameters, as unions of convex cases.
//!
//! Each operation takes a *context*: constraints that hold anyway, which the result leaves out.

use super::logic::Logic;
use crate::analysis::sets::Poly;

/// A conjunction of constraints: polynomials that are all at least zero.
pub(super) type Case = Vec<Poly>;

/// A condition, as a union of disjoint cases.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Guard(pub Vec<Case>);

impl Guard {
    pub const NEVER: Self = Self(Vec::new());

    pub fn always() -> Self {
        Self(vec![Vec::new()])
    }

    pub fn is_always(&self) -> bool {
        self.0.iter().any(Vec::is_empty)
    }

    pub fn is_never(&self) -> bool {
        self.0.is_empty()
    }

    /// `context`, and the constraints that all cases spell out.
    pub fn within(&self, context: &[Poly]) -> Case {
        let first = self.0.first().into_iter().flatten();
        let shared = first.filter(|poly| self.0.iter().all(|case| case.contains(poly)));
        context.iter().chain(shared).cloned().collect()
    }

    /// Each case, joined to `context`.
    pub fn cases(&self, context: &[Poly]) -> impl Iterator<Item = Case> {
        self.0.iter().map(move |case| [context, case].concat())
    }

    pub fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        Self(
            self.0
                .iter()
                .map(|case| case.iter().map(map).collect())
                .collect(),
        )
    }

    pub fn and(&self, other: &Self, logic: &Logic, context: &[Poly]) -> Self {
        if self == other || other.is_always() {
            return self.clone();
        }
        let pairs = self
            .0
            .iter()
            .flat_map(|a| other.0.iter().map(move |b| (a, b)));
        let both = pairs.filter_map(|(a, b)| {
            let mut case = [context, a].concat();
            b.iter()
                .try_for_each(|poly| narrow(logic, &mut case, poly))?;
            Some(case.split_off(context.len()))
        });
        Self(both.collect())
    }

    pub fn without(&self, other: &Self, logic: &Logic, context: &[Poly]) -> Self {
        if self == other {
            return Self::NEVER;
        }
        let mut left: Vec<Case> = self.cases(context).collect();
        for removed in &other.0 {
            for mut case in std::mem::take(&mut left) {
                for poly in removed {
                    let mut outside = case.clone();
                    if narrow(logic, &mut outside, &poly.complement()).is_none() {
                        continue;
                    }
                    left.push(outside);
                    if narrow(logic, &mut case, poly).is_none() {
                        break;
                    }
                }
            }
            // Once the budget is spent no case is proved empty, so cases would multiply. The nest
            // is refused anyway.
            if logic.budget.spend(left.len()).is_err() {
                return self.clone();
            }
        }
        Self(
            left.into_iter()
                .map(|mut case| case.split_off(context.len()))
                .collect(),
        )
    }

    pub fn excludes(&self, other: &Self, logic: &Logic, context: &[Poly]) -> bool {
        self.and(other, logic, context).is_never()
    }

    pub fn implies(&self, other: &Self, logic: &Logic, context: &[Poly]) -> bool {
        other.is_always() || self.without(other, logic, context).is_never()
    }

    /// The union with `other`, which it excludes, in as few cases as are easily found.
    pub fn or(mut self, other: Self, logic: &Logic, context: &[Poly]) -> Self {
        for mut case in other.0 {
            while let Some((at, both)) = (self.0.iter().enumerate().rev())
                .find_map(|(at, known)| Some((at, join(logic, context, [known, &case])?)))
            {
                self.0.remove(at);
                case = both;
            }
            self.0.push(case);
        }
        self
    }

    /// The same condition without the constraints that the others imply.
    pub fn trimmed(&self, logic: &Logic, context: &[Poly]) -> Self {
        let cases = self
            .0
            .iter()
            .filter(|case| case.is_empty() || !logic.is_empty(context.iter().chain(*case)));
        Self(
            cases
                .map(|case| trim(logic, context, case.clone()))
                .collect(),
        )
    }
}

/// `case` without the constraints that `context` and the others imply.
pub(super) fn trim(logic: &Logic, context: &[Poly], mut case: Case) -> Case {
    for at in (0..case.len()).rev() {
        logic.budget.charge(context.len() + case.len());
        let poly = case.remove(at);
        if !logic.implies(&[context, &case].concat(), &poly) {
            case.insert(at, poly);
        }
    }
    case
}

/// Adds `poly` to `case`, unless it holds already. None if nothing is left.
fn narrow(logic: &Logic, case: &mut Case, poly: &Poly) -> Option<()> {
    // The charge includes the caller's copy of the case.
    logic.budget.charge(10 + 2 * case.len());
    if logic.follows(case, poly) {
        return Some(());
    }
    if logic.follows(case, &poly.complement()) || logic.is_empty(case.iter().chain([poly])) {
        return None;
    }
    if !logic.implies(case, poly) {
        case.push(poly.clone());
    }
    Some(())
}

/// The union of two cases, if their own constraints can describe it.
fn join(logic: &Logic, context: &[Poly], pair: [&Case; 2]) -> Option<Case> {
    logic.budget.spend(20 + 4 * context.len()).ok()?;
    let (mut hull, mut own) = (Case::new(), [Case::new(), Case::new()]);
    for side in 0..2 {
        let other = [context, pair[1 - side]].concat();
        for poly in pair[side] {
            let holds = !logic.follows(&other, &poly.complement()) && logic.implies(&other, poly);
            match holds {
                true if hull.contains(poly) => {}
                true => hull.push(poly.clone()),
                false => own[side].push(poly.complement()),
            }
        }
    }
    let is_gap = |a: &Poly, b: &Poly| {
        a.complement() != *b && !logic.is_empty(context.iter().chain(&hull).chain([a, b]))
    };
    let has_gap = own[0].iter().any(|a| own[1].iter().any(|b| is_gap(a, b)));
    (!has_gap).then_some(hull)
}
