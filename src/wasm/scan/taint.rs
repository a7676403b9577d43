//! Follows data through the opcodes of one innermost loop, to see early that it is of no use.
//!
//! Most loops of real programs index by data, chase pointers or search, and the loop passes take
//! none of those. Branches are ignored here, and what is not understood counts as harmless.

/// One bit for each of the first 64 locals that the loop names.
type Locals = u64;

/// What a value is computed from, in terms of the locals when the round began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Taint {
    direct: Locals,
    /// Through the address of a load.
    loaded: Locals,
}

impl std::ops::BitOr for Taint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            direct: self.direct | other.direct,
            loaded: self.loaded | other.loaded,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(in crate::wasm) enum LocalAccess {
    Get,
    Set,
    Tee,
}

#[derive(Debug, Default)]
pub(super) struct Tracker {
    stack: Vec<Taint>,
    locals: Vec<(u32, Taint)>,
    written: Locals,
    addresses: Taint,
}

/// The state at a back edge.
#[derive(Clone, Copy, Debug)]
pub(super) struct RoundEnd {
    written: Locals,
    /// The locals that hand data on to the next round.
    holding_data: Locals,
    pub addresses: Taint,
}

impl RoundEnd {
    /// Whether a value comes from a load at an address that moves.
    pub fn is_data(&self, value: Taint) -> bool {
        value.loaded & self.written != 0 || value.direct & self.holding_data != 0
    }
}

impl Tracker {
    pub fn clear(&mut self) {
        self.stack.clear();
        self.locals.clear();
        (self.written, self.addresses) = Default::default();
    }

    pub fn pop(&mut self) -> Taint {
        self.stack.pop().unwrap_or_default()
    }

    pub fn local(&mut self, access: LocalAccess, index: u32) {
        let known = self.locals.iter().position(|local| local.0 == index);
        let slot = known.unwrap_or(self.locals.len());
        let Some(bit) = Locals::checked_shl(1, slot as u32) else {
            return self.stack.clear();
        };
        if known.is_none() {
            self.locals.push((
                index,
                Taint {
                    direct: bit,
                    loaded: 0,
                },
            ));
        }
        if !matches!(access, LocalAccess::Get) {
            self.locals[slot].1 = self.pop();
            self.written |= bit;
        }
        if !matches!(access, LocalAccess::Set) {
            self.stack.push(self.locals[slot].1);
        }
    }

    /// Takes an opcode that neither branches nor names a local, by its name in `wasmparser`.
    pub fn step(&mut self, name: &str) {
        let (family, operation) = name.split_at_checked(3).unwrap_or((name, ""));
        let is_scalar =
            matches!(family, "I32" | "I64" | "F32" | "F64") && !operation.starts_with(['x', 'X']);
        let operands = match operation {
            _ if matches!(name, "Select" | "TypedSelect") => 3,
            _ if name == "GlobalGet" => 0,
            _ if !is_scalar => return self.stack.clear(),
            "Const" => 0,
            "Add" | "Sub" | "Mul" | "And" | "Or" | "Xor" | "Shl" | "ShrS" | "ShrU" | "Rotl"
            | "Rotr" | "Eq" | "Ne" | "LtS" | "LtU" | "GtS" | "GtU" | "LeS" | "LeU" | "GeS"
            | "GeU" | "Lt" | "Gt" | "Le" | "Ge" | "Div" | "DivS" | "DivU" | "RemS" | "RemU" => 2,
            "Eqz" | "WrapI64" | "Abs" | "Neg" | "Clz" | "Ctz" | "Popcnt" => 1,
            _ if operation.starts_with("Extend") => 1,
            _ if operation.starts_with("Load") => {
                let address = self.pop();
                self.addresses = self.addresses | address;
                let loaded = address.direct | address.loaded;
                return self.stack.push(Taint { direct: 0, loaded });
            }
            _ if operation.starts_with("Store") => {
                let (_value, address) = (self.pop(), self.pop());
                self.addresses = self.addresses | address;
                return;
            }
            _ => return self.stack.clear(),
        };
        let result = (0..operands).fold(Taint::default(), |all, _| all | self.pop());
        self.stack.push(result);
    }

    pub fn round_end(&self) -> RoundEnd {
        let holds_data = |&(_, value): &(u32, Taint)| value.loaded & self.written != 0;
        let slots = self.locals.iter().enumerate();
        RoundEnd {
            written: self.written,
            holding_data: slots
                .map(|(slot, local)| Locals::from(holds_data(local)) << slot)
                .sum(),
            addresses: self.addresses,
        }
    }
}
